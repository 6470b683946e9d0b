"""`cscc view`: a local server that shows a finished run's slides, and keeps what its users add."""
