"""Runs side by side: boards, ranks, and the files that show them."""
