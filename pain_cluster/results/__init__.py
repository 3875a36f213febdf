"""Run folders and the paper's log format."""
