"""One run, many runs, traces and results."""
