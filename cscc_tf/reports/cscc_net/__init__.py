"""The pages and sections that are particular to cSCCNet."""
