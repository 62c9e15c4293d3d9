PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: setup demo test lint benchmark lock

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements-dev.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.lock --editable '.[pytorch,ltp,dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/wwm-tf demo

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

# Pins what .venv holds now. Local builds such as torch's +cpu are pinned by their public version.
lock:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' > requirements-dev.lock
