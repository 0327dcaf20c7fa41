# make lab         set up, then open the lessons in JupyterLab
# make doctor      set up, then report on the GPU and its tools
# make test        set up, then run the tests and the lessons
# make test-colab  run some of them with the versions that Colab has
# make lint        check style, types and layers
# make bench       time the playground beside its peers
#
# ARGS="…" goes on to JupyterLab, pytest or the benchmarks. PYTHON=… chooses the interpreter, VENV=… the
# environment's folder, and EXTRA=ptx|cuda12|cuda13 the CUDA wheels, which otherwise follow the driver.

VENV ?= .venv
BIN := $(VENV)/bin

ifndef PYTHON
PYTHON := $(shell for name in python3 python python3.11 python3.12 python3.13 python3.14 python3.15; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
endif
ifeq ($(PYTHON),)
$(error Python 3.11 or newer was not found. Install it, or name it: make lab PYTHON=/path/to/python)
endif

ifndef EXTRA
EXTRA := $(shell $(PYTHON) -c 'import runpy; print(runpy.run_path("playground/cuda/toolchain.py")["extra"]())')
endif
ifeq ($(EXTRA),)
$(error $(PYTHON) could not look for the NVIDIA driver. Check that it is Python 3.11 or newer)
endif

# Each stamp records that one extra is installed as pyproject.toml now describes it.
installed = $(addprefix $(VENV)/.installed-,$(EXTRA) $(1))

.PHONY: lab doctor test test-colab lint bench dev browser
.NOTPARALLEL:

lab: $(call installed)
	$(BIN)/playground lab $(ARGS)

doctor: $(call installed)
	$(BIN)/playground doctor

test: dev browser
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

# The notebook's side again, with the older packages that Colab has, laid over the environment.
test-colab: dev $(VENV)/colab
	PYTHONPATH=$(abspath $(VENV)/colab) $(BIN)/python -m pytest --numprocesses 2 --dist loadfile \
		tests/magics notebooks/01_* notebooks/12_* notebooks/solutions/02_*

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(call installed,$(if $(filter ptx,$(EXTRA)),bench,bench-gpu))
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(ARGS)

dev: $(call installed,dev)

browser: dev
	@[ -n "$$PLAYGROUND_CHROMIUM" ] || command -v chromium >/dev/null || command -v chromium-browser >/dev/null \
		|| command -v google-chrome >/dev/null || $(BIN)/playwright install chromium \
		|| echo "No Chromium, so the browser tests will skip. Install it, or set PLAYGROUND_CHROMIUM to its path."

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable ".[$*]"
	@touch $@

$(VENV)/colab: tests/colab-pins.txt | $(BIN)/pip
	rm -rf $@
	$(BIN)/python -m pip install --quiet --no-deps --target $@ --requirement $<

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
