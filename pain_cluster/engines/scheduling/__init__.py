"""Decides which rows each step of an engine computes, and which it takes from earlier work. It needs only numpy."""
