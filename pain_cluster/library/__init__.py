"""The steering library: `SteeredModel`, for scripts and notebooks. It needs no Ray."""
