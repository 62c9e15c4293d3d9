# Each target installs what it needs. uv finds or downloads the right Python, whatever `python3` is.
UV := $(or $(shell command -v uv),.venv-uv/bin/uv)
BIN := .venv/bin
PYTHON := $(shell cat .python-version)
TPU_PYTHON := 3.12
LIBTPU := libtpu==0.0.10
LIBTPU_INDEX := https://storage.googleapis.com/libtpu-tf-releases/index.html

# uv stops at pyenv's shim for a version that is installed but not selected, so pyenv is asked first.
python = $$(pyenv prefix $(1) 2>/dev/null || echo $(1))

# Makes the environment $(1) with Python $(2), and installs the lock $(3) and this checkout into it. The locks are
# complete, and --no-deps keeps tf-keras from installing plain TensorFlow over the TPU build.
define install
	$(1)/bin/python --version 2>/dev/null | grep --quiet --fixed-strings ' $(2).' || \
		$(UV) venv --quiet --clear --python "$(call python,$(2))" $(1)
	$(UV) pip install --quiet --python $(1) --no-deps --compile-bytecode --requirements $(3) --editable .
	touch $@
endef

.PHONY: demo setup tpu test test-fast test-tpu test-wheel lint benchmark lock

demo: .venv/.product
	$(BIN)/wwm-tf demo

setup: .venv/.dev

tpu: .venv-tpu/.installed
	$(UV) pip install --quiet --python .venv-tpu --no-deps --find-links $(LIBTPU_INDEX) $(LIBTPU)
	@echo "Ready. Run: source .venv-tpu/bin/activate"

test: .venv/.dev
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

test-fast: .venv/.dev
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile -m "not slow"

# The TPU build of TensorFlow, without libtpu. It gets no network, because it may reach for Google's metadata server.
test-tpu: .venv-tpu/.installed
	unshare --map-root-user --net .venv-tpu/bin/python -m pytest --numprocesses=2 --confcutdir=tests/tpu tests/tpu

# What a user gets: the built wheel and the latest releases of its dependencies, with no lock, outside the checkout.
test-wheel: | $(UV)
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; \
	$(UV) build --quiet --python "$(call python,$(PYTHON))" --out-dir "$$folder"; \
	$(UV) venv --quiet --python "$(call python,$(PYTHON))" "$$folder/venv"; \
	$(UV) pip install --quiet --no-config --python "$$folder/venv" "$$folder"/*.whl; \
	cd "$$folder"; venv/bin/wwm-tf demo

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# Keeps the pinned versions where it can. ARGS=--upgrade moves them all to the latest releases.
LOCK = $(UV) pip compile pyproject.toml --quiet --no-header --no-annotate --python-platform x86_64-manylinux_2_31 $(ARGS)
lock: | $(UV)
	$(LOCK) --python-version $(PYTHON) --extra pytorch --extra onnx --extra serve --extra ltp --group dev \
		--output-file requirements-dev.lock
	$(LOCK) --python-version $(PYTHON) --constraints requirements-dev.lock --output-file requirements.lock
	printf '%s\n' "tensorflow; sys_platform == 'none'" "libtpu; sys_platform == 'none'" 'tf-keras==2.19.*' | \
		$(LOCK) --python-version $(TPU_PYTHON) --group tpu --overrides - --output-file requirements-tpu.lock

.venv/.product: requirements.lock pyproject.toml .python-version | $(UV)
	$(call install,.venv,$(PYTHON),$<)

.venv/.dev: requirements-dev.lock pyproject.toml .python-version | $(UV)
	$(call install,.venv,$(PYTHON),$<)

.venv-tpu/.installed: requirements-tpu.lock pyproject.toml | $(UV)
	$(call install,.venv-tpu,$(TPU_PYTHON),$<)

# Inside the checkout, pyenv would insist on the version in .python-version, which may not be installed yet.
.venv-uv/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet uv
