# Each target sets up its own environment in $(VENV), and again when pyproject.toml changes.
PYTHON ?= $(shell command -v python3.11 || command -v python3)
VENV ?= .venv
BIN := $(VENV)/bin
STAMP := $(VENV)/.installed

.PHONY: demo test test-services lint bench fuzz docs setup

demo: $(STAMP)
	$(BIN)/audit demo $(ARGS)

test: $(STAMP)
	$(BIN)/pytest -n 2 $(ARGS)

# Fetches Kafka, Trino, S3 and a REST catalog on first use; see docs/deployment.md.
test-services: $(STAMP)
	$(BIN)/pytest tests/services $(ARGS)

lint: $(STAMP)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# All of them, or some: make bench BENCH=ingest ARGS="--statements 100000"
BENCH ?= ingest readers questions commands erasure streams commits lineage cost check
bench: $(STAMP)
	missed=0; for name in $(BENCH); do $(BIN)/python -m bench.$$name $(ARGS) || missed=1; done; exit $$missed

# The coverage-guided fuzzer, whose wheels are for Linux only.
fuzz: $(STAMP)
	$(BIN)/pip install --quiet --editable '.[fuzz]'
	$(BIN)/python -m tests.fuzz $(ARGS)

docs: $(STAMP)
	$(BIN)/python -m audit.cli.reference > docs/commands.md
	$(BIN)/python -m erasure.consumer.messages > docs/erasure-request.schema.json

setup: $(STAMP)

$(STAMP): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
