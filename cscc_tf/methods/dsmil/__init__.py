"""DSMIL."""
