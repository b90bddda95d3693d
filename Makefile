# Every target sets up what it needs: only Python 3.10+, git and make are assumed.
PYTHON ?= python3
BIN := .venv/bin
# More than there are cores, since most tests wait. Each worker has a lab of its own.
WORKERS ?= 6
PYTEST := $(BIN)/pytest -n $(WORKERS) --dist loadgroup
SHELL_FILES = $(wildcard $(shell git ls-files --cached --others --exclude-standard '*.sh' '*.bash')) .ci/run \
	agent/provision_agent/startup/enter agent/provision_agent/startup/bin/uv

.PHONY: local install test test-unit test-all lint bench lab-up lab-down

local: install ## Provision this machine; pass flags with ARGS=...
	$(BIN)/provision --cluster local $(ARGS)

install: .venv/installed

test: .venv/installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-unit: .venv/installed-dev
	$(BIN)/pytest tests/unit tests/properties tests/trust $(ARGS)

test-all: .venv/installed-dev
	$(PYTEST) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/python tools/check_seams.py
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin
	$(BIN)/mypy --platform win32 --follow-imports=silent controller tools  # the agent runs only on clusters
	@echo shellcheck; $(BIN)/shellcheck $(SHELL_FILES)

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

lab-up lab-down: .venv/installed-dev
	$(BIN)/python -m tests.lab $(@:lab-%=%)

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed

.venv/installed-bench: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	touch $@

$(BIN)/pip:
	$(PYTHON) tools/make_venv.py .venv
