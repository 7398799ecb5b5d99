"""Checkpoints that run in this process, through transformers."""
