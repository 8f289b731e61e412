# The Python package's targets, for the root Makefile. python/environment.yml lists the tools that they need.
PYTHON ?= python3

.PHONY: wheel test-python lint-python

wheel:
	rm -rf python/build dist/millrace-*.whl
	$(PYTHON) -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir dist ./python

# The tests run on the wheel, and compare it with bin/pipebench.
test-python: wheel build
	$(PYTHON) -m pip install --quiet --no-deps --no-index --target python/build/site dist/millrace-*.whl
	PYTHONPATH=$(CURDIR)/python/build/site $(PYTHON) -m pytest -q python

lint-python:
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy --config-file python/pyproject.toml python/src
