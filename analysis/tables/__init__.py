"""The tables of a comparison, at full precision: one module for each question."""
