# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
PIP_INSTALL = -m pip install --quiet --no-compile --disable-pip-version-check

.PHONY: example test lint test-oldest bench

example: .venv/.example
	.venv/bin/python examples/penguins.py

test: .venv/.test
	.venv/bin/python -m pytest -q -n auto --dist loadgroup

lint: .venv/.lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test-oldest: .venv-oldest/.test
	.venv-oldest/bin/python -m pytest -q -n auto --dist loadgroup

bench: .venv/.bench
	.venv/bin/python benchmarks/peers.py
	.venv/bin/python benchmarks/costs.py
	.venv/bin/python benchmarks/streaming.py

.venv/pyvenv.cfg .venv-oldest/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

.venv/.example: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python $(PIP_INSTALL) -e ".[report]"
	touch $@

.venv/.test: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python $(PIP_INSTALL) -e ".[test]"
	touch $@

.venv/.bench: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python $(PIP_INSTALL) -e ".[bench]"
	touch $@

.venv/.lint: .venv/.test
	.venv/bin/python $(PIP_INSTALL) -e ".[lint]"
	touch $@

.venv-oldest/.test: pyproject.toml .ci/oldest.txt | .venv-oldest/pyvenv.cfg
	.venv-oldest/bin/python $(PIP_INSTALL) -c .ci/oldest.txt -e ".[test]"
	touch $@
