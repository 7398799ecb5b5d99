"""A user's own table of facts."""
