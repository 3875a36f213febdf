# The Saw Test's model. In that test it uses the published vector and framings.
name: qwen3_4b
path: Qwen/Qwen3-4B
licence: Apache-2.0
dtype: bfloat16
