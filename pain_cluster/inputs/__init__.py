"""The words and data of an experiment."""
