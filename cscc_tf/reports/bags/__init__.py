"""The pages and sections that are particular to bag models."""
