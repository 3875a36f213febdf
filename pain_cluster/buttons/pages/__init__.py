"""The pages that show runs of the two-button test."""
