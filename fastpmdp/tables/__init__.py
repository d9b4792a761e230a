"""Users' tables, from files or from memory: models, policies, series, and what logs are read from."""
