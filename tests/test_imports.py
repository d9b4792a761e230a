"""The simulator stands alone, and imports run one way."""

import subprocess
import sys

import pytest

import fastpmdp as fp
from support import TESTS

ON_TOP = ["fastpmdp.tables", "fastpmdp.logs", "fastpmdp.backtesting", "pandas"]


def loaded_by(code, folder):
    program = f"import sys; sys.path.insert(0, {str(TESTS.parent)!r}); {code}; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True, text=True, check=True)
    return set(ON_TOP) & set(done.stdout.split())


def test_the_simulator_loads_nothing_of_tables_logs_or_backtests(tmp_path):
    simulate = "fp.simulate('storage', 'pucrl2', 100, runs=2).save('r.npz')"
    reload = "fp.models.forest().save('m.npz'); fp.solve('m.npz')"
    command = "from fastpmdp.cli import main; assert main('run cosine pucrl2 --horizon 99 --runs 2'.split()) == 0"
    assert loaded_by(f"import fastpmdp as fp; {simulate}; {reload}; {command}", tmp_path) == set()
    assert loaded_by("import fastpmdp as fp; fp.backtest", tmp_path) == set(ON_TOP)


def test_names_that_load_late_are_listed_and_are_no_modules():
    assert set(fp.__all__) <= set(dir(fp))
    assert fp.Backtest.__name__ == "Backtest" and callable(fp.backtest) and callable(fp.report)
    with pytest.raises(AttributeError, match="backtests"):
        fp.backtests  # noqa: B018


def test_no_module_imports_one_that_leads_back_to_it():
    """This counts imports inside functions, and those for type checkers."""
    graph = pytest.importorskip("grimp").build_graph("fastpmdp", cache_dir=None)
    circles = [
        (module, *way_back)
        for module in graph.modules
        for imported in graph.find_modules_directly_imported_by(module) & graph.find_downstream_modules(module)
        if (way_back := graph.find_shortest_chain(imported, module))
    ]
    assert circles == []
