"""Stepping for learners that need each reward and the order of events: every step is booked at once, and taped."""

from typing import NamedTuple

import numpy as np

from ...jit.kernels import signed
from ...sampling.rng import bits62, coin
from ..booking import Sums, add_to_curves, book
from ..chain import STEP_COST
from ..episode import Run, seen_as
from ..layout import entry_for, next_phase, phase_of
from ..mixture import Mixture
from ..statistics import find_place


class Taping(NamedTuple):
    mixture: Mixture  # empty unless the policy is random

    def step(self, run: Run, until: int) -> None:
        layout, chain, stats, scores, tape = run.layout, run.chain, run.stats, run.ledger.scores, run.stats.tape
        clock, sums = chain.clock, Sums(0.0, 0.0, 0.0)
        node, t, phase = clock.node, clock.t, phase_of(layout, clock.node)
        while t < until:
            budget = np.uint64(layout.budget[np.uint64(node)])
            if chain.left[budget] == 0:
                break
            chain.left[budget] -= 1
            row = chain.row[np.uint64(node)]
            k = np.uint64(layout.first[np.uint64(row)] + entry_for(layout, node, row, bits62(chain.rng)))
            state = signed(layout.successor[k])
            entry = k
            if self.mixture.pair.size:
                row, pair, k = self.mixture.pair[k], self.mixture.seen_as[k], np.uint64(self.mixture.origin[k])
            else:
                pair = seen_as(run, node)
            reward, wins = scores.unit[np.uint64(row)], 0
            if scores.bernoulli:
                wins = coin(run.ledger.rng, reward, 1 - reward)
                reward = float(wins)
            if chain.path.size:
                chain.path[t], chain.paid[t] = entry, reward
            sums = book(run.ledger, stats, sums, row, pair, 1, wins)
            place, at = find_place(stats, run.found, pair, run.slot[k], state), np.uint64(t & (tape.pair.size - 1))
            stats.counts[np.uint64(place)] += 1
            tape.pair[at], tape.state[at], tape.place[at], tape.reward[at] = pair, state, place, reward
            phase = next_phase(layout, phase)
            node, t = phase + state, t + 1
        add_to_curves(run.ledger, clock.checkpoint, sums)
        clock.work += 4 * STEP_COST * (t - clock.t)
        clock.node, clock.t = node, t

    def settle(self, run: Run) -> None:
        """Nothing is left to book."""
