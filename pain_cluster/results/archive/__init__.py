"""An archive of runs for other people. docs/sharing.md has its format."""
