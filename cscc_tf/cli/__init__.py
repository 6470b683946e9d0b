"""The cscc command: argument parsing and printing."""
