import matplotlib
import pytest
from hypothesis import settings

import fastpmdp as fp

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture
def mdp():
    """N = 3, S = 4 and A = 2 all differ, so that swapped axes cannot pass."""
    return fp.models.garnet(states=4, actions=2, period=3, seed=1)
