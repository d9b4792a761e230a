"""Extended value iteration over confidence sets."""
