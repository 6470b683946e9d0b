"""The set-up, trials and scores of a search for settings."""
