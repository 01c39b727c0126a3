PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-integrations test-versions soak lint check bench screenshots

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "loadertop needs Python 3.10 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/loadertop demo

# The tests start hundreds of processes, and where PYTHONDONTWRITEBYTECODE is set each would compile the package.
test: install
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 4 --dist worksteal --ignore tests/integrations

.venv/.integrations: .venv/.installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,integrations]'
	touch $@

test-integrations: .venv/.integrations
	$(BIN)/pytest -n 2 tests/integrations

# The oldest and the newest that are supported, as PYTHON:TORCH. Each Python must be on PATH.
VERSIONS ?= python3.10:2.0.1 python3.14:2.14.1

test-versions:
	sh tests/versions.sh $(VERSIONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint test

soak: install
	LOADERTOP_TEST_SEEDS=40 $(BIN)/pytest -n 2 tests/faults/test_fuzz.py tests/faults/test_random_keys.py
	$(BIN)/python benchmarks/soak.py

# The monitors that loadertop's cost is held against.
.venv/peers/.installed: constraints.txt
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/python -m pip install --quiet --constraint constraints.txt torch numpy traceml-ai viztracer
	touch $@

BENCHMARKS ?= cost accuracy recordings sampling clusters predictions tuning diagnosis

# One that misses a target does not keep the rest from running.
bench: install .venv/peers/.installed
	@missed=0; for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || missed=1; done; exit $$missed

screenshots: install
	$(BIN)/python docs/screenshots/make.py
