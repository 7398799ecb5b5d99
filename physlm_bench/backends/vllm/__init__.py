"""vLLM, run by this process."""
