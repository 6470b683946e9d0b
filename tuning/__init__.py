"""A resumable KerasTuner search of any objective, on any executor. It knows nothing of slides."""
