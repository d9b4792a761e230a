"""Studies whose final regrets are given, so that the right tables are known."""

from types import SimpleNamespace

import numpy as np


class Planted:
    """`cells` are (learner, point, gap regrets [run] or [instance, run]). NaN stands for a run that is missing."""

    store = None

    def __init__(self, cells):
        self.cells = []
        for learner, point, finals in cells:
            finals = np.atleast_2d(np.array(finals, float))
            facts = {"learner": learner, "period": 4, "horizon": point.get("horizon", 1000), "gain": 9}
            facts["bias_span"] = 0
            facts["options"] = {key.removeprefix("learner."): value for key, value in point.items()}
            self.cells.append(
                SimpleNamespace(learner=learner, point=point, settings=[facts] * len(finals), finals=finals)
            )
        self.keys = list(dict.fromkeys(key for cell in self.cells for key in cell.point))
        self.runs = finals.shape[1]

    def select(self, learner=None, **point):
        cells = [cell for cell in self.cells if learner in (None, cell.learner)]
        return [cell for cell in cells if point.items() <= cell.point.items()]

    def blocks(self, cell, instance):
        horizon = cell.settings[0]["horizon"]
        for run, value in enumerate(cell.finals[instance]):
            if not np.isnan(value):
                regret = np.array([[value]])
                curves = {"gap_regret": regret, "regret": regret, "reward": 9 * horizon - regret}
                counts = {"episodes": np.ones(1), "informed": np.ones(1), "capped": np.zeros(1)}
                counts |= {"restarts": np.zeros(1), "seconds": np.ones(1)}
                yield np.array([horizon]), range(run, run + 1), curves | counts

    def cell_columns(self):
        return []

    def cell_values(self, cell):
        return []
