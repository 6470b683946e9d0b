"""Train, predict, validate, ablate and tune, each written once for every method and outcome."""
