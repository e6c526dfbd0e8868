PYTHON ?= python3
BIN := .venv/bin
# Each worker builds the session's fixtures again, so more of them gain little.
WORKERS ?= 2
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile

.PHONY: demo test test-full lint setup benchmark

demo: setup
	$(BIN)/luigi --module pipeline RunAll --dataset demo

test: lint
	$(BIN)/r3net setup
	$(PYTEST) -m "not slow"

test-full: lint
	$(BIN)/r3net setup
	$(BIN)/r3net setup --general --spice
	$(PYTEST) $(SELECT)

benchmark: setup
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.scale
	$(if $(MODEL),$(BIN)/python -m benchmarks.serving "$(MODEL)" "$(DATA)")

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

setup: .venv/installed

.venv/installed: setup.cfg constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11, 4) <= sys.version_info < (3, 14) else \
		f"r3net needs Python 3.11.4 to 3.13, as Luigi does, and this is {sys.version.split()[0]}. Try: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	@# uv unpacks in parallel, and so takes a fraction of pip's time. It does not read pip's settings itself.
	$(BIN)/uv pip install --python $(BIN)/python --system-certs --constraint constraints.txt --editable ".[dev]" \
		--default-index "$${PIP_INDEX_URL:-$$($(BIN)/pip config get global.index-url 2>/dev/null || echo https://pypi.org/simple)}"
	touch $@
