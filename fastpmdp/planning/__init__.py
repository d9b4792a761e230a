"""Exact planning on a known model, and optimistic planning over confidence sets."""
