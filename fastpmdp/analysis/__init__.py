"""Intervals, fits, regimes, comparisons and tables."""
