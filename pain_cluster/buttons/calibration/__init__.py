"""Finding the strength to steer at, and the multipliers that make other directions a fair nudge."""
