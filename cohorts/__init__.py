"""Cohort tables, staging, splits and the record of whom a model has seen."""
