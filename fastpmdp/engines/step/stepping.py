"""The step engine: one transition after another, until a budget or a deadline runs out."""

import numpy as np

from ...jit.kernels import helper, inline, prefetch
from ...sampling.rng import bits62
from ..chain import STEP_COST, Chain, can_play, spend
from ..layout import Layout, entry_for, next_phase, phase_of
from .packed import pack, step_packed
from .small import step_by_bytes

CHUNK = 2**21  # the most steps in one call
_GUIDE_STEPS = 512  # per node: the steps that would have paid for a guide


@helper
def step_directly(chain: Chain, layout: Layout, until: int) -> None:
    """Step on the shared tables until t = `until`, or to just before a play that has no budget left."""
    clock = chain.clock
    node, t, phase = clock.node, clock.t, phase_of(layout, clock.node)
    while t < until and chain.left[np.uint64(layout.budget[np.uint64(node)])] > 0:
        row = chain.row[np.uint64(node)]
        prefetch(layout.successor, layout.first[np.uint64(row)])
        entry = entry_for(layout, node, row, bits62(chain.rng))
        spend(chain, layout, node, 1)
        chain.counts[np.uint64(layout.region[np.uint64(node)] + entry)] += 1
        entry += layout.first[np.uint64(row)]
        if chain.path.size:
            chain.path[t] = entry
        phase = next_phase(layout, phase)
        node, t = phase + layout.successor[np.uint64(entry)], t + 1
    clock.work += 3 * STEP_COST * (t - clock.t)
    clock.node, clock.t = node, t


@helper
def step_by_aliases(chain: Chain, layout: Layout, until: int) -> None:
    """As `step_directly`, by the same draws, and on packed tables once `clock.direct` steps have been made."""
    clock, start = chain.clock, chain.clock.t
    if clock.direct >= 0:
        step_directly(chain, layout, until if chain.path.size else min(until, start + clock.direct))
        clock.direct = max(0, clock.direct - (clock.t - start))
        if clock.t == until or not can_play(chain, layout):
            return
        pack(chain, layout)
    step_packed(chain, layout, until)


@helper
def step(chain: Chain, layout: Layout, until: int) -> None:
    """Step until t = `until`, at most `CHUNK` ahead, or to just before a play that has no budget left."""
    trial = _GUIDE_STEPS * chain.row.size
    if chain.guide.size and until - chain.clock.t > 2 * trial:
        step_by_aliases(chain, layout, chain.clock.t + trial)
        if can_play(chain, layout):
            step_by_bytes(chain, layout, until)
    step_by_aliases(chain, layout, until)


@inline
def step_cost(chain: Chain) -> float:
    return STEP_COST / 2 if chain.guide.size else STEP_COST
