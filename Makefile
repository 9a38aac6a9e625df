PYTHON ?= python3
BIN := .venv/bin
# The pinned torch has no build for Python 3.15.
PINS = $(shell $(PYTHON) -c "import sys; print('-c constraints.txt' * (sys.version_info < (3, 15)))")

.PHONY: install demo test test-integration test-gpu speed pins

install: .venv/installed

# torch goes first, so that no other package pulls in a different build of it.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PINS) "torch<2.16"
	$(BIN)/pip install --quiet $(PINS) --editable ".[mri,dev]"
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

# About 80 minutes on two cores. CASES="sfcn eeg" chooses some.
speed: install .venv/baselines
	PYTHONPATH=tests $(BIN)/python -m speed $(CASES)

# ANTsPy asks for an older NumPy and SciPy than ours, so it stays out of the environment.
.venv/baselines: | install
	$(BIN)/pip install --quiet --no-deps --target $@ antspyx==0.6.3 patsy statsmodels webcolors

# Without .venv, it takes $(PYTHON), which needs only torch, NumPy, MONAI, pydantic and pytest.
test-gpu: GPU_PYTHON = $(firstword $(wildcard $(BIN)/python) $(PYTHON))
test-gpu: export PYTHONPATH = bench:suites:leaderboard:tests
test-gpu:
	$(GPU_PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('There is no GPU.')"
	$(GPU_PYTHON) -m pytest --noconftest tests/gpu
	$(if $(wildcard $(BIN)/pytest),$(BIN)/pytest -k cuda --ignore tests/gpu --ignore tests/integration)
	$(GPU_PYTHON) -m speed $(CASES)

# Record the versions that .venv holds.
pins:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' | grep -v -i -E '^(nvidia|cuda|triton)' > constraints.txt
