"""The cohort table and study file that `init` drafts."""
