PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup bench test lint speed

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[test,examples,lint,catboost,onnx]"
	touch $@

bench: setup
	$(BIN)/pytest benchmarks -n auto

test: setup
	$(BIN)/pytest tests -n auto

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: setup
	$(BIN)/python -m speed $(PARTS)
