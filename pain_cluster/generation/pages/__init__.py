"""The page that shows each prompt's replies side by side."""
