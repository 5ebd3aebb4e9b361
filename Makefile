PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-platforms lint

demo: .venv/runtime-installed
	$(BIN)/pestwatch demo

test: .venv/tests-installed
	$(BIN)/pytest -n auto --dist worksteal

test-slow: .venv/tests-installed
	$(BIN)/pytest -m slow

test-platforms: .venv/tests-installed
	$(BIN)/pytest -m network -n 2 --dist loadfile tests/platforms

lint: .venv/tests-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	.ci/typecheck

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runtime-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/tests-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@
