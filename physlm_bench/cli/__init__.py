"""The `physlm` command: arguments in, text out."""
