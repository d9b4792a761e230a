"""Engines play one policy until a budget or a deadline runs out. They know nothing of learners."""
