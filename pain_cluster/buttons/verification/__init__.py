"""Whether vLLM and the reference engine give the same tests the same results."""
