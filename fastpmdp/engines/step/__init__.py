"""The step engine: one transition after another."""
