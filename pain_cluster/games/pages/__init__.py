"""The pages that show runs of the games."""
