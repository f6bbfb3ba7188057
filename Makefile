# Each target sets up what it needs in .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint

demo: .venv/runtime
	$(BIN)/sideband demo

test: .venv/development
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadgroup

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[corrections]'
	touch $@

.venv/development: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[coffea,corrections,dask,flows,onnx,sklearn,torch,tuning,dev]'
	touch $@ .venv/runtime
