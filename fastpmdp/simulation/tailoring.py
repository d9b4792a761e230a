"""`tailored`: a learner that a user's function makes anew for each model and horizon."""

import dataclasses
import dis
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import learners
from ..inputs import checks, specs
from ..inputs.checks import InputError
from ..learners import Learner

_UNNAMED = "tailored"  # the label of a lambda
_PROBLEM = 2  # the function's first arguments: the model and the horizon


@dataclass(frozen=True, kw_only=True, repr=False)
class Tailored(Learner):
    """What `tailored` returns. It passes for a learner until a `Setup` puts the one that it makes in its place.

    arguments: the values that have been given to the function's further options.
    """

    function: Callable[..., object]
    arguments: dict[str, Any]

    def __post_init__(self) -> None:
        name = getattr(self.function, "__name__", "")
        further = list(inspect.signature(self.function).parameters.values())[_PROBLEM:]
        options = [
            each.replace(default=self.arguments.get(each.name, each.default)) for each in further if _named(each)
        ]
        options = [each.replace(kind=each.KEYWORD_ONLY) for each in options]
        options += [each for each in further if each.kind == each.VAR_KEYWORD]
        # A spec or a grid then finds its options as it finds those of a class.
        vars(self).update(
            __name__=name if name.isidentifier() else _UNNAMED,
            __doc__=self.function.__doc__,
            __signature__=inspect.Signature(options),
        )

    def __call__(self, *problem: Any, **options: Any) -> Any:
        """With a model and a horizon, the function itself. With options alone, this learner with those options."""
        arguments = self.arguments | options
        if problem:
            return self.function(*problem, **arguments)
        specs.check_options(self, options)
        return dataclasses.replace(self, arguments=arguments)

    def __repr__(self) -> str:
        return f"tailored({self.spec})"

    @property
    def spec(self) -> str:
        name = vars(self)["__name__"]
        given = ",".join(f"{key}={specs.spell(value)}" for key, value in self.arguments.items())
        return f"{name}:{given}" if given else name

    def options(self) -> dict[str, Any]:
        return dict(self.arguments)

    def code(self) -> tuple[object, ...]:
        return (self.function,)

    def fit(self, model: object, horizon: int) -> tuple[Learner, dict[str, Any]]:
        """The learner for one problem, and what the `settings` of its results say of that."""
        where = f"{self.spec}, for {model} and a horizon of {horizon:,},"
        try:
            with checks.users_code():
                made = self(model, horizon)
        except Exception as error:  # the user's function can fail in any way
            raise InputError(f"{where} failed: {checks.explain(error)}") from error
        try:
            learner = learners.make(made)
        except Exception as error:
            raise InputError(f"{where} returned {checks.shown(made)}: {checks.explain(error)}") from error
        if isinstance(learner, Tailored):
            raise InputError(f"{where} returned {learner!r}, which is not made yet; call it with (model, horizon)")
        return learner, {"tailored": learner.spec, "tailored_to_horizon": _reads_horizon(self.function)}


def _named(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)


def _reads_horizon(function: Callable[..., object]) -> bool:
    """False only for a plain function whose code never reads its second argument."""
    if not inspect.isfunction(function) or function.__code__.co_argcount < _PROBLEM:
        return True
    horizon = function.__code__.co_varnames[1]
    for step in dis.get_instructions(function):
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)  # some steps load two variables
        if "LOAD" in step.opname and horizon in names:
            return True
    return False


def tailored(function: Callable[..., object]) -> Tailored:
    """A learner that is made for each problem, so that its options can depend on the model and the horizon.

    It goes wherever a learner does, under the function's name. Its results record what was made, as
    `Result.tailored`, and tables say that it was told about the model.

    Parameters
    ----------
    function : callable
        `function(model, horizon)` returns a learner or its spec. Any further arguments are options, which a spec such
        as "mine:name:factor=2", a study's grid or a call such as `name(factor=2)` can set.

    Returns
    -------
    learner
        Called with a model and a horizon, it is still the function.

    Examples
    --------
    >>> @fp.tailored
    ... def careful(model, horizon):
    ...     return fp.learners.PUCRL2(delta=1 / horizon)
    >>> result = fp.simulate("cosine", careful, horizon=1000, runs=2)
    >>> result.learner, result.tailored
    ('careful', 'pucrl2:delta=0.001')
    """
    if isinstance(function, Tailored):
        return function
    try:
        inspect.signature(function).bind_partial("model", "horizon")
    except (TypeError, ValueError) as error:
        raise InputError(f"tailored needs a function of (model, horizon), not {checks.shown(function)}") from error
    return Tailored(function=function, arguments={})
