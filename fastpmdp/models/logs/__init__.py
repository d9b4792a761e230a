"""Logged steps: reading them, putting them in time, finding their period and counting them."""
