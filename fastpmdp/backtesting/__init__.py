"""Backtests: a device that is controlled by a policy fitted to earlier rows of a series."""
