"""Resumable KerasTuner search of any objective."""
