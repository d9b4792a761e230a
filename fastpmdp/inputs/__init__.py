"""Checks on what users give: single values, specs, and whether the work fits in memory."""
