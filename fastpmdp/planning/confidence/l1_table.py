"""`l1.l1_step` for all pairs of a phase at once, on a dense table of counts [S, S·A], next state first.

With the states in rising order of value, and c_i the running sum of p̂, the mass that stays at or below state i is
max(c_i - radius/2, 0). So

    max p·u = u_best - Σ_i max(c_i - radius/2, 0)·(u_(i+1) - u_i).

That sum has no branch, so it runs by vectors, at the speed of a matrix product. It is taken on counts, and then
divided by n. Each function writes it into q [S·A], for u_best = 0.
"""

from ...arrays import Array
from ...jit.kernels import helper, inline


@inline
def _positive(x: float) -> float:
    return x if x > 0 else 0.0


@helper
def table_steps(table: Array, n: Array, radius: Array, order: Array, u: Array, running: Array, q: Array) -> None:
    """All pairs together. A pass takes four next states, so that the running sums are loaded a quarter as often."""
    for j in range(q.size):
        running[j] = -n[j] * min(radius[j], 2.0) / 2
    last = u.size - 1
    for i in range(0, last, 4):
        # Past the best state the gaps are 0, so repeating it adds nothing.
        s0, s1 = order[i], order[min(i + 1, last)]
        s2, s3 = order[min(i + 2, last)], order[min(i + 3, last)]
        gap0, gap1 = u[s1] - u[s0], u[s2] - u[s1]
        gap2, gap3 = u[s3] - u[s2], u[order[min(i + 4, last)]] - u[s3]
        p0, p1 = table[s0], table[s1]
        p2, p3 = table[s2], table[s3]
        for j in range(q.size):
            c0 = running[j] + p0[j]
            c1 = c0 + p1[j]
            c2 = c1 + p2[j]
            c3 = c2 + p3[j]
            running[j] = c3
            q[j] -= (_positive(c0) * gap0 + _positive(c1) * gap1) + (_positive(c2) * gap2 + _positive(c3) * gap3)
    for j in range(q.size):
        q[j] /= n[j] if n[j] > 0 else 1.0


@helper
def column_steps(table: Array, n: Array, radius: Array, order: Array, u: Array, q: Array) -> None:
    """Pair by pair, for a phase in which most balls still hold every distribution."""
    for j in range(q.size):
        running = -n[j] * radius[j] / 2
        if running + n[j] > 0:
            loss = 0.0
            for i in range(u.size - 1):
                running += table[order[i], j]
                loss += _positive(running) * (u[order[i + 1]] - u[order[i]])
            q[j] = -loss / n[j]
