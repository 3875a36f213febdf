"""Running any experiment on any engine: what the Ray actors do, without Ray."""
