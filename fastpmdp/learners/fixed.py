"""The two yardsticks that do not learn."""

from collections.abc import Callable

from ..core.jit import Record
from ..engines.episode import Run, play_from_python
from .base import Learner, Task


class Fixed(Learner):
    """Plays the policy that its run starts with, as one episode."""

    doubling = False

    def start(self, run: Run, task: Task, diagnosis: Record) -> Callable[[], int]:
        return lambda: play_from_python(run)


class Optimal(Fixed):
    """The optimal policy of the true model."""

    name = "optimal"


class Uniform(Fixed):
    """A uniformly random action at every step."""

    name = "uniform"
    mixed = True
