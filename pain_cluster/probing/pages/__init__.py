"""The page that colours each token."""
