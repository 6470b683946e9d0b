"""Settings, the run folder, progress and the executor."""
