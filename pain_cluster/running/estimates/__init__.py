"""How long a command will take, phase by phase. docs/estimates.md gives the method."""
