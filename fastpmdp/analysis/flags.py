"""The ways in which a cell's numbers, or an exponent fitted to them, can mislead."""

from ..simulation.notes import CARRIED

FLAGS = {
    "carried": f"a few runs carry the mean: {CARRIED}",
    "wrong_period": "in some runs an unknown period was not found",
    "vacuous": "some runs ended before any transition data was used",
    "slow_mixing": "the bias span is so large that gap regret, and its peak, are no stand-in for regret",
    "one_horizon": "the learner is tuned to its horizon, so its exponent in T needs a grid of horizons",
    "linear": "regret still grows about linearly",
    "logarithmic": "regret has stopped growing like √T, so its exponent in a key is not Theorem 1's: read the peak's",
    "rising": "the peak lies at the horizon, so the true one is later and higher",
    "early": "the peak lies at the first checkpoint or in the first steps, so it says nothing of learning",
    "curved": "a power law does not fit within the sampling error, so the exponent is an average over the range",
    "coarse": "checkpoints are too few in the last decade to see the regime, or near the peak to find it",
    "unreachable": "optimistic learners may chase for ever a (phase, state) that cannot be reached, or not again",
    "nonpositive": "mean regret is 0 or less, which has no logarithm",
    "capped": "the planner reached its cap",
    "incomplete": "runs are missing",
}
OF_EXPONENTS = ("one_horizon", "linear", "logarithmic", "rising", "early", "curved", "coarse", "nonpositive")
"""These say nothing against a mean at the horizon."""
