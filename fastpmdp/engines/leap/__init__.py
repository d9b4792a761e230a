"""The leap engine: the exact counts of a long stretch, from a few bulk draws."""
