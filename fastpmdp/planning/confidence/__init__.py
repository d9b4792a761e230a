"""Confidence sets, one file for each kind, with their inner maxima."""
