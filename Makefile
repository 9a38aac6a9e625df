PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-integration pins

install: .venv/installed

# torch goes first, so that no other package pulls in a different build of it.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[mri,dev]"
	touch $@

demo: install
	$(BIN)/kdbench demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/integration

# Needs root, and the programs that .ci/run installs.
test-integration: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/integration

# Record the versions that .venv holds.
pins:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' | grep -v -i -E '^(nvidia|cuda|triton)' > constraints.txt
