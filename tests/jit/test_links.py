"""Calls from a kernel to another kernel and to Python, and the polling that is built on them."""

import signal
from typing import NamedTuple

import numpy as np
import pytest

from fastpmdp.jit import interrupts, links
from fastpmdp.jit.kernels import kernel
from fastpmdp.jit.structs import pin


class Total(NamedTuple):
    sum: np.ndarray


@kernel
def add(total, number):
    if number > 5:
        raise OverflowError("too many")
    total.sum[0] += number
    return total.sum[0]


@kernel
def halve(total, number):
    return number / 2


@kernel
def count_to(link, last):
    answer = 0
    for number in range(1, last + 1):
        answer = links.call(link, number)
    return answer


@kernel
def work(heart, rounds, operations):
    for _ in range(rounds):
        interrupts.poll(heart, operations)


def new_total():
    return pin(Total(np.zeros(1, np.int64)))


def test_a_linked_kernel_is_reached_through_python_only_once():
    heard = []

    class Heard(links.KernelLink):
        def __call__(self, value):
            heard.append(value)
            return super().__call__(value)

    link = Heard(add, new_total)
    assert link.state is None
    assert count_to(link, 4) == 10 and count_to(link, 2) == 13
    assert heard == [1]
    with pytest.raises(OverflowError, match="too many"):
        count_to(link, 9)
    assert link.state.sum[0] == 13 + 15


def test_a_linked_kernel_must_return_an_integer():
    with pytest.raises(TypeError, match="halve does not"):
        count_to(links.KernelLink(halve, new_total), 1)


def test_python_is_called_with_64_bits_and_its_error_passes_through():
    assert count_to(links.PythonLink(lambda number: -(2**40) * number), 3) == -3 * 2**40
    with pytest.raises(ZeroDivisionError):
        count_to(links.PythonLink(lambda number: 1 // (number - 2)), 3)


def test_the_listener_is_called_once_for_each_stretch_of_work():
    heard = []
    heart = interrupts.new_interrupts(lambda: heard.append(True))
    work(heart, 11, interrupts.BETWEEN_POLLS // 4)
    assert len(heard) == 2
    work(heart, 1, interrupts.BETWEEN_POLLS // 4)
    assert len(heard) == 3


def test_ctrl_c_stops_a_kernel_at_its_next_beat():
    heard = []

    def press():
        heard.append(True)
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            work(interrupts.new_interrupts(press), 5, interrupts.BETWEEN_POLLS)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(heard) == 1
