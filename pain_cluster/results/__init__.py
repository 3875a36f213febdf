"""Run folders and their identity, on a disk or in an object store."""
