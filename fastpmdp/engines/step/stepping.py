"""The step engine: one transition after another, until a budget or a deadline runs out."""

from ...jit.kernels import helper, prefetch
from ...sampling.rng import bits62
from ..chain import Chain, can_play, spend
from ..layout import entry_for, next_phase, phase_of
from .packed import pack, step_packed
from .small import step_by_bytes

CHUNK = 2**21  # the most steps in one call
_GUIDE_STEPS = 512  # per node: the steps that would have paid for a guide


@helper
def step_directly(chain: Chain, until: int) -> None:
    """Step on the shared tables until t = `until`, or to just before a play that has no budget left."""
    layout, clock = chain.layout, chain.clock
    node, t = clock.node, clock.t
    phase = phase_of(layout, node)
    while t < until and chain.left[layout.budget[node]] > 0:
        row = chain.row[node]
        first = layout.first[row]
        prefetch(layout.successor, first)
        entry = entry_for(layout, node, row, bits62(chain.rng))
        spend(chain, node, 1)
        chain.counts[layout.region[node] + entry] += 1
        if chain.path.entry.size:
            chain.path.entry[t] = first + entry
        phase = next_phase(layout, phase)
        node = phase + layout.successor[first + entry]
        t += 1
    clock.node, clock.t = node, t


@helper
def step_by_aliases(chain: Chain, until: int) -> None:
    """As `step_directly`, by the same draws, and on packed tables once `state.direct` steps have been made."""
    clock, state = chain.clock, chain.state
    if not state.packed:
        start = clock.t
        step_directly(chain, until if chain.path.entry.size else min(until, start + state.direct))
        state.direct = max(0, state.direct - (clock.t - start))
        if clock.t == until or not can_play(chain):
            return
        pack(chain)
    step_packed(chain, until)


@helper
def step(chain: Chain, until: int) -> None:
    """Step until t = `until`, at most `CHUNK` ahead, or to just before a play that has no budget left."""
    trial = _GUIDE_STEPS * chain.row.size
    if chain.guide.size and until - chain.clock.t > 2 * trial:
        step_by_aliases(chain, chain.clock.t + trial)
        if can_play(chain):
            step_by_bytes(chain, until)
    step_by_aliases(chain, until)
