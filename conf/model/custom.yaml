# Any Llama, Qwen2, Qwen3, Mistral, Gemma 2, Gemma 3, OLMo 2 or Phi-3 model.
# Give model.path: a name on Hugging Face, or a folder.
name: custom
