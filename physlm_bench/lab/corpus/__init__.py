"""Training text about a fact table. Imports no torch."""
