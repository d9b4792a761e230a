"""Numba and its cache, random draws, checks, memory, specs and files. Nothing here knows of MDPs."""
