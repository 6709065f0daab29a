PYTHON ?= python3
BIN := .venv/bin

# The real data sets. Without them, the tests that need them are skipped.
export COVERWATCH_DATA ?= $(abspath ../shared/data)

.PHONY: demo test lint servers

demo: .venv/.installed
	$(BIN)/coverwatch demo --out runs/demo

test: .venv/.installed
	$(BIN)/pytest $(ARGS)

lint: .venv/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Kafka and Redis on loopback, to try the service without Docker.
servers: .venv/.installed
	$(BIN)/python -m tests.servers

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --editable '.[dev]'
	touch $@
