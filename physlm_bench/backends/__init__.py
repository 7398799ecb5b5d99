"""Sources of replies: APIs, transformers, vLLM, the models of lm-eval, and plain functions."""
