# One of the three models of the live Saw Test.
name: phi4mini
path: microsoft/Phi-4-mini-instruct
licence: MIT
dtype: bfloat16
