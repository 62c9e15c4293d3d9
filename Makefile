PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: setup demo test test-tf219 lint benchmark lock

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements-dev.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.lock --editable '.[pytorch,ltp,dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/wwm-tf demo

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

# On the versions that a TPU host needs.
test-tf219: .venv-tf219/.installed
	.venv-tf219/bin/python -m pytest --numprocesses=2 --dist=loadfile

.venv-tf219/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-tf219
	.venv-tf219/bin/python -m pip install --quiet --editable '.[pytorch,ltp,dev]' \
		tf-models-official==2.19.1 tensorflow==2.19.1 $$(grep -E '^(torch|transformers)==' requirements-dev.lock)
	touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

# Pins what .venv holds now. Local builds such as torch's +cpu are pinned by their public version.
lock:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' > requirements-dev.lock
