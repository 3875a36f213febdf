"""An import path of the first release, kept for users' programs."""
