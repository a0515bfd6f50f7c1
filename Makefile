# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
NEWEST_PYTHON ?= 3.15
PIP_INSTALL = -m pip install --quiet --disable-pip-version-check

PYTEST = -m pytest -q -n auto --dist loadgroup
QUICK = -m "not slow"

# pytest has a process on each core, where the threads of BLAS would only spin against each other.
test test-slow test-oldest test-newest: export OPENBLAS_NUM_THREADS = 1

.PHONY: example test test-slow lint test-oldest test-newest bench levels docs images

example: .venv/.example
	.venv/bin/python examples/penguins.py

test: .venv/.test
	.venv/bin/python $(PYTEST) $(QUICK)

test-slow: .venv/.test
	.venv/bin/python $(PYTEST) -m slow

lint: .venv/.lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: .venv/.docs
	.venv/bin/python docs/prepare.py
	.venv/bin/zensical build --clean --strict

images: .venv/.example
	.venv/bin/python docs/redraw.py

test-oldest: .venv-oldest/.test
	.venv-oldest/bin/python $(PYTEST) $(QUICK)

test-newest: .venv-newest/.test
	.venv-newest/bin/python $(PYTEST) $(QUICK)

bench: .venv/.bench
	.venv/bin/python benchmarks/peers.py
	.venv/bin/python benchmarks/models.py
	.venv/bin/python benchmarks/costs.py
	.venv/bin/python benchmarks/streaming.py

levels: .venv/.test
	.venv/bin/python benchmarks/levels.py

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

.venv/.docs: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python $(PIP_INSTALL) -e ".[docs]"
	touch $@

.venv/.lint: .venv/.test
	.venv/bin/python $(PIP_INSTALL) -e ".[lint]"
	touch $@

.venv-oldest/.test: pyproject.toml .ci/oldest.txt | .venv-oldest/pyvenv.cfg
	.venv-oldest/bin/python $(PIP_INSTALL) -c .ci/oldest.txt -e ".[test]"
	touch $@

# The newest Python comes from conda-forge, so this target needs micromamba.
.venv-newest/bin/python:
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv-newest --channel conda-forge python=$(NEWEST_PYTHON) pip

.venv-newest/.test: pyproject.toml | .venv-newest/bin/python
	.venv-newest/bin/python $(PIP_INSTALL) -e ".[test]"
	touch $@
