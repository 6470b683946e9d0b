"""From a clinical table to the plan of a comparison."""
