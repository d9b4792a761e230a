"""Stepping for learners that need each reward and the order of events: every step is booked at once, and taped."""

from typing import NamedTuple

from ...jit.kernels import signed
from ...sampling.rng import bits62, coin
from ..booking import Sums, add_to_curves, book, source_of
from ..counting import Mixture
from ..layout import entry_for, next_phase, phase_of
from ..play import RunState, seen_as
from ..statistics import find_place


class Taping(NamedTuple):
    mixture: Mixture  # empty unless the policy is random

    def step(self, run: RunState, until: int) -> None:
        chain, stats = run.chain, run.stats
        layout, clock = chain.layout, chain.clock
        scores, tape = run.ledger.scores, stats.tape
        sums = Sums(0.0, 0.0, 0.0)
        node, t = clock.node, clock.t
        phase = phase_of(layout, node)
        while t < until and chain.left[layout.budget[node]] > 0:
            chain.left[layout.budget[node]] -= 1
            row = chain.row[node]
            drawn = layout.first[row] + entry_for(layout, node, row, bits62(chain.rng))
            state = signed(layout.successor[drawn])
            if self.mixture.pair.size:
                row, entry = self.mixture.pair[drawn], self.mixture.origin[drawn]
                pair = self.mixture.seen_as[drawn]
            else:
                entry, pair = drawn, seen_as(run, node)

            source = source_of(scores, row, entry)
            reward, wins = scores.unit[source], 0
            if scores.bernoulli:
                wins = coin(run.ledger.rng, reward, 1 - reward)
                reward = float(wins)
            sums = book(run.ledger, stats, sums, row, source, pair, 1, wins)
            place = find_place(stats, run.found, pair, run.slot[entry], state)
            stats.counts[place] += 1

            at = t & (tape.pair.size - 1)
            tape.pair[at], tape.state[at] = pair, state
            tape.place[at], tape.reward[at] = place, reward
            if chain.path.entry.size:
                chain.path.entry[t], chain.path.paid[t] = drawn, reward
            phase = next_phase(layout, phase)
            node = phase + state
            t += 1
        add_to_curves(run.ledger, clock.checkpoint, sums)
        clock.node, clock.t = node, t

    def settle(self, run: RunState) -> None:
        """Nothing is left to book."""
