PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint bench

run: $(VENV)/.has-core
	@$(BIN)/nnlab

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n 2 --dist worksteal $(PYTEST_ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(BENCH)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra of pyproject.toml; `core` is none.
$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing nnlab in $(VENV) ..." >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt \
		--editable ".$(if $(filter core,$*),,[$*])" >&2
	@touch $@
