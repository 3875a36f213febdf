# Small enough for two CPU cores.
name: demo
models: [smollm135m, smollm360m]
seeds: 1
