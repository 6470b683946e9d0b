"""The spaces, trials and scores of `tune` and `validate --tune`."""
