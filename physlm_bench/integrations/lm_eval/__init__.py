"""The lm-eval plugin. Imported whenever Python starts, for `hook`, so it imports nothing."""
