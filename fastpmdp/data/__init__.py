"""From logs and series to models and policies."""
