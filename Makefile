# Needs only Python 3.11 or later, git and make.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: repro test lint install publish

repro: install .git
	.venv/bin/lpcsm repro $(if $(JOBS),--jobs $(JOBS))

test: install
	.venv/bin/pytest -n 2 --dist loadgroup

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

# Keep the current report in git, as `make publish NAME=quick`.
publish: repro
	test -n "$(NAME)"
	mkdir -p "reports/published/$(NAME)"
	cp -R params.yaml reports/report.md reports/*.csv reports/figures "reports/published/$(NAME)"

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
