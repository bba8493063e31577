# Needs only Python 3.11 or later, git and make.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: repro test lint install

repro: install .git
	.venv/bin/lpcsm repro $(if $(JOBS),--jobs $(JOBS))

test: install
	.venv/bin/pytest -n 2 --dist loadgroup

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "lpcsm needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --constraint constraints.txt --editable '.[dev]'
	echo 'export MLFLOW_DISABLE_TELEMETRY=true' >> .venv/bin/activate
	touch $@

# DVC needs a git repository, which a ZIP download lacks.
.git:
	git init
