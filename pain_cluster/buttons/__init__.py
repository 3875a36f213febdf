"""The two-button test."""
