BIN := .venv/bin
# Each worker keeps to one thread, as idle OpenMP threads would spin on the other's core.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile

.PHONY: demo lint quick test gpu

demo: .venv/core-installed
	$(BIN)/lookalike demo

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

quick: .venv/dev-installed
	$(PYTEST) -m "not slow"

test: lint .tools/postgres
	$(PYTEST)

# DATA is the directory described in docs/benchmarks.md.
gpu: .venv/dev-installed
	$(BIN)/pytest -q tests/runtimes/test_gpu.py
	$(if $(DATA),$(BIN)/python benchmarks/gpu.py $(DATA),@echo "Add DATA=DIRECTORY for the benchmark.")

# The tests of `gallery publish` start this server. Without micromamba they are skipped.
.tools/postgres:
	-micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge postgresql pgvector

.venv/created: .python-version
	python="$(or $(PYTHON),$$(sh scripts/find_python.sh))" && "$$python" -m venv --clear .venv
	touch $@

.venv/core-installed: .venv/created pyproject.toml
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev-installed: .venv/created pyproject.toml
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/core-installed
