# A target sets up .venv if it needs it. PYTHON picks the interpreter, and ARGS is passed on.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# With dev,spark and Java 17, Spark's tests run too.
EXTRAS ?= dev
READY := $(VENV)/ready-$(EXTRAS)

.PHONY: demo test test-versions lint corpus fuzz soak benchmark install-check clean

demo: $(READY)
	$(BIN)/thalweg demo

test: $(READY)
	$(BIN)/pytest $(or $(ARGS),--numprocesses 2 --dist loadfile)

# The newest and oldest Python and servers, and the lowest dependencies. Needs micromamba.
test-versions:
	.ci/test-versions $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every query of SQLite's and DuckDB's logic tests; `make test` runs a sample.
corpus: $(READY)
	$(BIN)/python -m testbed.corpus $(ARGS)

# Random queries and plans against DuckDB; `make test` runs a few hundred.
fuzz: $(READY)
	$(BIN)/python -m testbed.fuzzer $(ARGS)

# Threads, another client and a faulty link, all at once; `make test` runs a few seconds.
soak: $(READY)
	$(BIN)/python -m testbed.soak $(ARGS)

benchmark: $(READY)
	$(BIN)/python -m benchmarks $(or $(ARGS),run tpch small small_repeated)

install-check: $(READY)
	.ci/install-check $(BIN)/python

clean:
	rm -rf $(VENV) build dist

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11+ is needed")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$(EXTRAS)]'
	touch $@
