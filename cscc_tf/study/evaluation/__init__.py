"""The result tables of a study. Reports only draw them."""
