"""ABMIL, plain and gated."""
