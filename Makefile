# Needs only Python 3.11 to 3.14, git and make. docs/install.md lists the platforms.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export MLFLOW_DISABLE_TELEMETRY := true
INSTALL = .venv/bin/python -m pip install --constraint constraints.txt --editable

.PHONY: repro test lint install publish gpu-check

repro: .venv/installed .git
	.venv/bin/lpcsm repro $(if $(JOBS),--jobs $(JOBS))

test: install
	.venv/bin/pytest -n 2 --dist loadgroup

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

# It installs nothing, so that it runs on a machine with no network: see docs/speed.md.
gpu-check:
	PYTHONPATH="src$(if $(PYTHONPATH),:$(PYTHONPATH))" $(PYTHON) -m lpcsm.benchmark.gpu_check $(ARGS)

# Keep the current report in git, as `make publish NAME=quick`.
publish: repro
	test -n "$(NAME)"
	mkdir -p "reports/published/$(NAME)"
	cp -R params.yaml reports/report.md reports/*.csv reports/figures "reports/published/$(NAME)"

# With the tools for tests and linting, which `make repro` does without.
install: .venv/installed-dev

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) scripts/check_platform.py
	$(PYTHON) -m venv .venv
	$(INSTALL) '.[harness]'
	echo 'export MLFLOW_DISABLE_TELEMETRY=true' >> .venv/bin/activate
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) '.[dev]'
	touch $@

# DVC needs a git repository, which a ZIP download lacks unless it was unpacked inside one.
.git:
	git check-ignore --quiet dvc.yaml 2>/dev/null; test $$? = 1 || git init
