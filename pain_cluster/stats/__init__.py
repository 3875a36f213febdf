"""Intervals, significance tests, and how numbers, tables and charts are shown."""
