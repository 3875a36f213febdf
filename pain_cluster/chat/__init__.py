"""A chat whose positions keep their steering, and reading a press from an answer."""
