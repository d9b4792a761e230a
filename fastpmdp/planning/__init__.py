"""Optimistic planning: the paper's radii, the confidence sets, and extended value iteration over them.

These are the parts that the built-in learners are made of, for building your own.
"""

from .box import Boxes, new_boxes
from .kl import KLBalls, new_kl_balls
from .l1 import L1Balls, new_l1_balls, reward_radius, transition_radius
from .optimistic import backup, greedy

__all__ = [
    "Boxes",
    "KLBalls",
    "L1Balls",
    "backup",
    "greedy",
    "new_boxes",
    "new_kl_balls",
    "new_l1_balls",
    "reward_radius",
    "transition_radius",
]
