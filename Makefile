# Each target sets up what it needs in .venv. Only Python 3.11 or later has to be installed.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --editable

.PHONY: demo test test-all test-platforms lint pytest lit format docs benchmark clean

demo: $(VENV)/has-wengert
	$(BIN)/python examples/demo.py

test: lint pytest lit

test-all: lint lit
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal -m "not gpu" --unhurried

# `make test-platforms NAMES="windows no-gil"` runs only those. The tool says what it needs.
test-platforms: | $(BIN)/pip
	$(BIN)/python tools/check_platforms.py $(NAMES)

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(VENV)/has-test
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal

lit: $(VENV)/has-test
	$(BIN)/lit --succinct --verbose lit_tests

format: $(VENV)/has-test
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: $(VENV)/has-wengert
	$(BIN)/python tools/list_functions.py > docs/functions.md
	$(BIN)/python tools/list_api.py > docs/api.md
	$(BIN)/python tools/show_stages.py

# `make benchmark NAMES="grad_1k ode_loop"` runs only those.
benchmark: $(VENV)/has-benchmark
	$(BIN)/python -m benchmarks $(NAMES)

clean:
	rm -rf $(VENV) build dist .*_cache

# pip is the last thing that venv makes, so a setup that failed half way is done again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Wengert needs Python 3.11 or later: try make PYTHON=python3.11" \
		if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-wengert: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/has-test $(VENV)/has-benchmark: $(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[$*]'
	@touch $@ $(VENV)/has-wengert
