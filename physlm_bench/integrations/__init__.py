"""Thin edges toward other programs. Imported whenever Python starts, so it imports nothing."""
