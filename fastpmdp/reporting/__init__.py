"""Intervals, tables, comparisons and figures."""
