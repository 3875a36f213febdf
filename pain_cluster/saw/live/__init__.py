"""The live Saw Test: the loop, its viewers, its archive and its routes."""
