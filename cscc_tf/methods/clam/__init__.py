"""CLAM-MB."""
