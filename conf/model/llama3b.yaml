# One of the three models of the live Saw Test. It is gated.
name: llama3b
path: meta-llama/Llama-3.2-3B-Instruct
licence: Llama 3.2 Community License
dtype: bfloat16
