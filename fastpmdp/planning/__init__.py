"""Optimistic planning: the paper's radii, the confidence sets, and extended value iteration over them.

These are the parts that the built-in learners are made of, for building your own.
"""

from .confidence.box import Boxes, new_boxes
from .confidence.kl import KLBalls, new_kl_balls
from .confidence.l1 import L1Balls, new_l1_balls
from .parts import backup, greedy
from .radii import reward_radius, transition_radius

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
