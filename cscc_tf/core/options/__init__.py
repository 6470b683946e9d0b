"""The sections of the settings, one per area."""
