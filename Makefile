# Every target sets up its own virtual environment. To choose the interpreter: make paper PYTHON=python3.12
PYTHON ?= python3
BIN = .venv/bin
# Tests of the kernels alone, which `make bounds` repeats.
KERNEL_TESTS = tests/test_engines.py tests/test_learners.py tests/test_planner.py tests/test_solve.py

.PHONY: paper test lint bounds benchmark notebooks

paper: .venv/installed
	$(BIN)/fastpmdp paper

test: .venv/developing
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bounds: .venv/developing
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n 2 --dist loadfile $(KERNEL_TESTS)

benchmark: .venv/installed
	$(BIN)/python -m benchmarks

notebooks: .venv/developing
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter-execute --inplace notebooks/*.ipynb

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/developing: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
