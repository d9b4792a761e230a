"""The specification of a leap, in plain NumPy. docs/reference/leaping.md proves it.

`stacks[x, k]` is the node that follows the k-th visit to node x, and `used[x]` is x's cursor. Node x spends the
budget `budget_of[x]`.
"""

import numpy as np


def walk(stacks, budget_of, budgets, node, used, horizon):
    """Step on from these cursors until a budget or the horizon stops the walk. Return the cursors and the last node."""
    used = used.copy()
    while used.sum() < horizon and used[budget_of == budget_of[node]].sum() < budgets[budget_of[node]]:
        used[node] += 1
        node = stacks[node, used[node] - 1]
    return used, node


def tokens(stacks, start, used):
    """Each node's arrivals, less its used draws."""
    arrivals = np.concatenate([[start], *(stack[:count] for stack, count in zip(stacks, used, strict=True))])
    return np.bincount(arrivals, minlength=used.size) - used


def cycle_of_last_draws(stacks, used, root):
    """The nodes of a cycle that avoids the root, or None."""
    for node in range(used.size):
        path = []
        while node != root and used[node] > 0 and node not in path:
            path.append(node)
            node = stacks[node, used[node] - 1]
        if node in path:
            return path[path.index(node) :]
    return None


def without_holes(stacks, start, used):
    used = used.copy()
    while (holes := np.minimum(tokens(stacks, start, used), 0)).any():
        used += holes
    return used


def repair(stacks, budget_of, budgets, start, guess, pop_cycles=True):
    """Move any cursors back until they are those of a first part of the walk. Return them, and its last node."""
    used = without_holes(stacks, start, guess)
    busiest, is_shared = used.argmax(), len(budgets) < used.size
    for node in range(used.size):
        while used[node] > 0 and used[budget_of == budget_of[node]].sum() > budgets[budget_of[node]]:
            used[busiest if is_shared and used[busiest] > 0 else node] -= 1
            used = without_holes(stacks, start, used)
    root = tokens(stacks, start, used).argmax()

    while pop_cycles and (cycle := cycle_of_last_draws(stacks, used, root)):
        used[cycle] -= 1
    return used, root


def leap(stacks, budget_of, budgets, start, guess, horizon, pop_cycles=True):
    """What `walk` gives from the start, by way of any guess."""
    used, node = repair(stacks, budget_of, budgets, start, guess, pop_cycles)
    if used.sum() > horizon:  # the way out
        used, node = np.zeros_like(used), start
    return walk(stacks, budget_of, budgets, node, used, horizon)
