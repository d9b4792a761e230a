"""Reading and writing files. Readers return plain arrays, and nothing here ever unpickles."""
