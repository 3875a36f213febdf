"""The commands. Run each as `python -m jobs.NAME`."""
