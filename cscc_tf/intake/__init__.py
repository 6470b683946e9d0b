"""Getting a cohort in: drafting its table, and checking its files."""
