"""The checks of `check`, some of which run before every long command."""
