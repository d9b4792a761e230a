# Every target sets up its own virtual environment. To choose the interpreter: make paper PYTHON=python3.12
PYTHON ?= python3
BIN = .venv/bin
# Tests of the kernels alone, which `make bounds` repeats.
KERNEL_TESTS = tests/engines tests/learners tests/planning tests/exact
# Tests that are quick without the compiler too, which `make uncompiled` repeats.
QUICK_TESTS = tests/planning tests/exact tests/learners/test_own_sets.py::test_without_a_fault_it_has_pythons_numbers

# Where `make oldest` and `make archive` work, and what they test.
OLDEST ?= build/oldest
ARCHIVE ?= build/archive
TESTS ?= tests
WORKERS ?= 2
PYTEST = pytest -q -n $(WORKERS) --dist loadfile

.PHONY: paper test lint docs bounds uncompiled oldest archive benchmark notebooks

paper: .venv/installed
	$(BIN)/fastpmdp paper

test: .venv/developing
	$(BIN)/$(PYTEST) $(TESTS)

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/developing
	rm -rf build/manual && mkdir -p build/manual
	cp -R README.md CHANGELOG.md CITATION.cff docs examples notebooks build/manual
	$(BIN)/mkdocs build

bounds: .venv/developing
	NUMBA_BOUNDSCHECK=1 $(BIN)/$(PYTEST) $(KERNEL_TESTS)

uncompiled: .venv/developing
	NUMBA_DISABLE_JIT=1 $(BIN)/$(PYTEST) $(QUICK_TESTS)

# The lower bounds in setup.cfg, which have wheels for Python 3.11.
oldest: $(OLDEST)/installed
	NUMBA_CACHE_DIR=$(abspath $(OLDEST))/cache $(OLDEST)/bin/$(PYTEST) $(TESTS)

$(OLDEST)/installed: setup.cfg
	$(PYTHON) -m venv $(OLDEST)
	sed -nE 's/^ +([a-z]+)(\[.*\])?>=/\1==/p' setup.cfg > $(OLDEST)/pins.txt
	$(OLDEST)/bin/pip install --quiet --constraint $(OLDEST)/pins.txt --editable ".[test]"
	touch $@

# The source archive, tested from its own files alone.
archive: .venv/developing
	$(BIN)/python -m build --sdist --outdir $(ARCHIVE)
	cd $(ARCHIVE) && rm -rf fastpmdp-*/ && tar -xzf fastpmdp-*.tar.gz && rm fastpmdp-*.tar.gz
	cd $(ARCHIVE)/fastpmdp-*/ && PYTHONPATH=$$PWD $(abspath $(BIN))/$(PYTEST) $(TESTS)

benchmark: .venv/installed
	$(BIN)/pip install --quiet --editable ".[benchmarks]"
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
