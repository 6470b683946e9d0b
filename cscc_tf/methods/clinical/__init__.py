"""Clinical columns as predictors, alone and together with any model of the slides."""
