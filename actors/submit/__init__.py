"""Submitting a command through the Ray Jobs API. `job` is the user's end of it, and `host` the head's."""
