"""A comparison in words, tables and plots: one module for each part of the report."""
