"""Logs of steps: their times, their period, a model counted from them, and what a policy would have earned."""
