"""What all the rest shares: items, tasks, back ends, and the runner that brings them together."""
