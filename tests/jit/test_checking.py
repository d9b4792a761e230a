"""Checked code gives the number that Python gives, or an error with its line. Python itself is the twin."""

import inspect
import itertools
import math
import operator
import random
import warnings

import numba
import numpy as np
import pytest

from fastpmdp.jit import checking, generators, guards, typed

NAN, INF, LARGEST = math.nan, math.inf, 2**63 - 1
FAILURES = (ArithmeticError, ValueError, IndexError, RecursionError, StopIteration, UnboundLocalError, RuntimeWarning)
ROW = np.array([1.0, 3.0, 2.0, 3.0])
FLAGS = np.array([True, True, False])


def both(body):
    """`def f(a, b)` with this body, which starts on line 2 of own.py: in Python, and checked."""
    lines = body if "return" in body else f"return {body}"
    scope = {"np": np, "math": math, "operator": operator, "random": random, "__name__": "own"}
    scope["RNG"] = np.random.default_rng(0)
    exec(compile("def f(a, b):\n    " + lines.replace("\n", "\n    "), "own.py", "exec"), scope)
    plain, inner = scope["f"], dict(scope)
    inner["f"] = checking.checked(type(plain)(plain.__code__, inner))
    inner["f"].targetoptions |= {"no_cpython_wrapper": False, "nogil": True}  # as a kernel has them
    return plain, inner["f"]


def outcome(function, arguments):
    arguments = [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]
    try:
        with warnings.catch_warnings(), guards.users_lines():
            warnings.simplefilter("error", RuntimeWarning)
            return function(*arguments)
    except FAILURES as error:
        return error


def int32(*numbers):
    return np.array(numbers, np.int32)


# The body, the arguments for which it must give Python's number, and those for which it must raise.
CASES = [
    ("5000 * a**-1 + 2**-b", [(7, 3), (1, 0), (-4, -2), (10**12, 2000)], [(0, 1)]),
    ("a**b", [(3, 4), (-2, 61), (0, 0), (-1, 10**12 + 1), (1, 10**15), (0, 5)], [(10**5, 4), (2, 63), (2, -1)]),
    ("pow(a, -b) + operator.mul(a, a)", [(2, 3)], [(2**40, 1)]),
    ("a**b", [(0.999, 12345), (1.1, -7), (NAN, 2), (INF, -1)], [(0.0, -1), (10.0, 400)]),
    ("a**b", [(2.0, 0.5), (-8.0, 3.0)], [(-8.0, 0.5)]),
    ("a + b, a - b, a * b", [(3, -4), (2**31, 2**31)], [(LARGEST, 1), (-LARGEST, 2), (2**32, 2**31)]),
    ("a *= b\nreturn -a, abs(b)", [(3, -4)], [(2**62, 2), (-(2**62), 2), (0, -(2**63))]),
    ("a // b, a % b, a / b", [(7, -2), (-7, 2)], [(1, 0), (-(2**63), -1)]),
    ("a // b, a % b, a / b", [(7.5, -2.0), (-1e-20, 1.0)], [(1.0, 0.0)]),
    ("a << b", [(3, 4), (0, 100), (-1, 63)], [(1, 63), (1, 64), (1, -1)]),
    ("a >> b", [(300, 4), (300, 64), (-300, 70)], [(1, -1)]),
    ("int(a), round(b)", [(-2.7, 2.5), (1e18, 3.5)], [(NAN, 0.0), (INF, 0.0), (1e19, 0.0), (0.0, NAN)]),
    ("math.floor(a), np.int32(b)", [(-2.5, 7.9)], [(NAN, 0.0), (0.0, 1e10), (0.0, NAN)]),
    ("math.log(a) + math.sqrt(b)", [(2, 2.0), (1, INF), (1, NAN)], [(0, 1.0), (-1, 1.0), (1, -1.0)]),
    ("math.exp(a) + math.acos(b)", [(-1000.0, 0.5), (INF, 1.0)], [(1000.0, 0.0), (0.0, 1.5)]),
    ("max(a, b), min(a, b, 2), max((a, b))", [(1.0, NAN), (NAN, 1.0), (3.0, 4.0)], []),
    ("max(a), min(a)", [(np.array([1.0, NAN, 2.0]), 0), (np.array([NAN, 1.0]), 0)], [(ROW[:0], 0)]),
    (
        "np.argmax(a), a.argmax(), np.max(a), a.max()",
        [(ROW, 0), (np.array([1, NAN, 5, NAN]), 0), (np.array([NAN, 1]), 0), (np.full(3, -INF), 0)],
        [(ROW[:0], 0)],
    ),
    ("a + b", [(True, False), (False, False)], [(np.True_, np.True_)]),
    ("1 / ((a[0] + 1) * (a[0] + b))", [(int32(46_000), 1)], [(int32(47_000), 1)]),
    ("a[0] - b", [(np.array([3], np.uint8), 1)], [(np.array([0], np.uint8), 1)]),
    ("a[0] - a[1]", [(np.array([3, 1], np.uint64), 0)], [(np.array([1, 3], np.uint64), 0)]),
    ("(a * b) / 2", [(int32(1, 2), 2**20)], [(int32(1, 2**20), 2**20)]),
    ("a[0] = b\nreturn a", [(int32(0), 5), (int32(0), -2.7)], [(int32(0), 2**31), (int32(0), NAN)]),
    ("(a > 1) + (a > b) + 0.5", [(ROW, 2.0)], []),
    ("a**b + np.power(2, b)", [(np.arange(3), 2)], [(np.arange(3), -1)]),
    ("a[1:] += a[:-1]\na -= a[::-1]\nreturn a", [(ROW, 0)], []),
    ("np.add(a[:-1], a[1:], a[1:])\nnp.negative(a[::-1], a)\nreturn a", [(ROW, 0)], []),
    ("np.clip(a[:-1], 0.0, b, out=a[1:])\nnp.round(a[::-1], 0, a)\nreturn a", [(ROW, 2.7)], []),
    ("a += a.T\nnp.dot(a, a.T, a)\nnp.subtract(a.T, b, a)\nreturn a", [(ROW.reshape(2, 2), 1.0)], []),
    ("(a + b) * np.add(a, 1.0, a)", [(ROW, 2.0)], []),
    ("a[0] * a[1] + b", [(FLAGS, np.False_), (~FLAGS, np.True_)], [(FLAGS, np.True_)]),
    ("n = a[0]\nfor flag in a[1:]: n += flag\nreturn n", [(FLAGS[1:], 0)], [(FLAGS, 0)]),
    ("n = 0\nfor flag in a: n += flag * b\nreturn n, a * a + a", [(FLAGS, np.True_)], []),
    ("(a[0] | b) + max(a[1], b)", [(~FLAGS, np.False_)], [(FLAGS, np.False_)]),
    ("a += b\nreturn a", [(ROW, ROW), (ROW, ROW[:1])], [(ROW, ROW[:2]), (ROW[:2], ROW)]),
    ("np.add(a, 2.0, b)", [(ROW, ROW)], [(ROW, ROW[:2])]),
    ("a[b]", [(ROW, 3), (ROW, -4)], [(ROW, 4), (ROW, -5), (ROW, 10**15)]),
    ("a[b]", [(ROW, ROW > 2), (ROW, np.array([0, -1]))], [(ROW, ROW[:2] > 2), (ROW, np.array([10**9]))]),
    ("np.take_along_axis(a, b, 0)", [(ROW, np.array([1]))], [(ROW, np.array([10**10]))]),
    ("a[:, b] = 0\nreturn a", [(np.ones((2, 4)), ROW > 2)], [(np.ones((4, 2)), ROW > 2)]),
    ("for i in range(a):\n    if i > b: best = i\nreturn best", [(3, 0)], [(3, 5), (0, 0)]),
    ("for k in range(a): x = [i * k for i in range(b)]\nreturn sum([i for i in x])", [(3, 4), (1, 0)], [(0, 4)]),
    ("if a: x = np.ones(b)\nif a: return x.sum()\nreturn 0.0", [(0, 2), (1, 2)], []),
    ("if a == 0: return 0\nreturn 1 + f(a - b, b)", [(200, 1)], [(1, 0), (10**7, 1)]),
    ("list(map(lambda i: 2**-i * 2**(62 + i), (a, b)))", [(0, 0)], [(0, 1)]),
]
if np.lib.NumpyVersion(np.__version__) >= "2.1.0":  # earlier ones read as they write
    CASES.append(("a[b] = a\nb[b] = np.arange(4)\nreturn a, b", [(ROW, np.array([1, 2, 3, 0]))], []))


@pytest.mark.parametrize("body, agreeing, failing", CASES, ids=[case[0] for case in CASES])
def test_pythons_number_or_an_error_with_its_line(body, agreeing, failing):
    plain, checked = both(body)
    for arguments in failing:
        error = outcome(checked, arguments)
        assert isinstance(error, Exception), arguments
        assert error.__notes__[0] in [f"at own.py:{2 + line}" for line in range(body.count("\n") + 1)]
    for arguments in agreeing:  # after the failures, which must leave nothing behind
        expected = outcome(plain, arguments)
        assert not isinstance(expected, Exception)
        np.testing.assert_equal(outcome(checked, arguments), expected)


def test_the_line_is_that_of_the_failing_statement():
    _, checked = both("x = a[0]\ny = a[b]\nreturn x // b + y")
    assert [outcome(checked, (np.ones(2, int), b)).__notes__ for b in (2, 0)] == [["at own.py:3"], ["at own.py:4"]]


def test_recursion_leaves_nothing_to_be_linked_at_run_time():
    """A kernel with such a symbol runs once, and ends the next process, which loads it from the cache."""
    plain, checked = both("if a <= 0: return 0.0\nreturn b + f(a - 1, 0.5 * b)")
    assert checked(3, 1) == plain(3, 1)
    assert all(".numba.unresolved" not in code for code in checked.inspect_llvm().values())


def test_bounds_are_checked_whatever_the_environment_says(monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "0")
    try:
        error = outcome(both("a[b]")[1], (ROW, 4))
        assert numba.config.BOUNDSCHECK == 0
    finally:
        monkeypatch.undo()
        numba.config.reload_config()
    assert isinstance(error, IndexError)


@pytest.mark.parametrize(
    "body, first, reason",
    [
        ("a[0] * 0.1", ROW.astype(np.float32), "float32"),
        ("np.float32(a) + 0.1", 1.0, "float32"),
        ("round(a, 1)", 0.15, "np.round"),
        ("~(a > b)", 1, "write `not`"),
        ("~((a > b) * (a > 1))", 1, "write `not`"),
        ("abs(a > b)", 1, "write int"),
        ("np.argsort(a)", ROW, "ties"),
        ("x = [0, 0]; x[0] += a; return x[0]", 0.5, "starts with int64"),
        ("len(range(a))", 2.5, "whole number"),
        ("RNG.random()", 0, "`rng`"),
        ("len({a, b})", 1, "set"),
        ("np.random.rand()", 0, "`rng`"),
        ("np.random.randint(2)", 0, "`rng`"),
        ("random.random()", 0, "`rng`"),
        ("a.flat[b]", ROW, "no bounds check"),
        ("try: return a * b\nexcept Exception: return 0", 1, "`try`"),
    ],
)
def test_what_no_check_could_make_right_is_refused_with_its_line(body, first, reason):
    with pytest.raises(numba.TypingError) as caught:
        both(body)[1](first, 0)
    found = typed.reason_in(str(caught.value))
    assert reason in found and "at own.py:" in found


def test_a_stable_argsort_is_numpys():
    plain, checked = both("np.argsort(a, kind='mergesort')")
    ties = np.random.default_rng(0).integers(3, size=50)
    np.testing.assert_array_equal(checked(ties, 0), plain(ties, 0))


def test_a_draw_checks_its_parameters():
    plain, checked = both("a.beta(b, 1.0) + a.normal(scale=2 - b)")
    assert checked(np.random.default_rng(0), 1.5) == plain(np.random.default_rng(0), 1.5)
    for bad in (0.0, NAN, 3.0):
        assert isinstance(outcome(checked, (np.random.default_rng(0), bad)), ValueError)


def test_every_distribution_gives_numpys_draws_or_its_refusal():
    sizes = {name: len(inspect.signature(check).parameters) for name, check in generators.CONDITIONS.items()}
    calls = {name: ", ".join(f"b[{i}]" for i in range(size)) for name, size in sizes.items()}
    calls["binomial"] = "int(b[0]), b[1]"
    plain, checked = both(
        "".join(f"if b[-1] == {i}: return float(a.{name}({calls[name]}))\n" for i, name in enumerate(calls))
        + "return 0.0"
    )
    for i, name in enumerate(calls):
        for parameters in itertools.product([-1.0, 0.0, 1e-120, 0.003, 0.4, 1.0, 2.5, 700.0], repeat=sizes[name]):
            ours, numpys, b = np.random.default_rng(i), np.random.default_rng(i), np.array([*parameters, i])
            for _ in range(3):
                expected, found = outcome(plain, (numpys, b)), outcome(checked, (ours, b))
                assert type(found) is type(expected), (name, parameters)
                if not isinstance(expected, ValueError):
                    np.testing.assert_equal(found, expected, f"{name}{parameters}")


def test_draws_in_an_array_and_by_default_are_numpys():
    plain, checked = both("a.beta(b, b, size=(2, 3)), a.binomial(90, 0.4, 4), a.uniform(high=b), a.exponential()")
    np.testing.assert_equal(checked(np.random.default_rng(0), 1e-120), plain(np.random.default_rng(0), 1e-120))


@pytest.mark.parametrize(
    "body",
    [
        "while a > 0: b = 1 - b\nreturn b",
        "for i in range(10**18): b = (b + i) % 7\nreturn b",
        "if a > 200: return 0\nreturn f(a + 1, b) + f(a + 1, b)",
    ],
)
def test_endless_work_ends_with_what_the_listener_raises(body):
    def listener(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught, guards.users_lines(listener):
        both(body)[1](1, 0)
    assert "at own.py:" in caught.value.__notes__[0]
