"""A known model: its optimum, the value of a policy, its diameter and the paper's bound."""
