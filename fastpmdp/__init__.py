from . import learners, models
from .mdp import PeriodicMDP, load_model
from .planning.exact import solve
from .planning.hitting import diameter
from .planning.optimistic import extended_value_iteration
from .planning.theory import regret_bound, variation_budgets
from .result import Result, load
from .simulation import simulate
