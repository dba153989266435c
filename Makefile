# Each target builds the environment that it needs, from Python and make alone.
PYTHON ?= python3
# PyTorch's own index has a much smaller build without CUDA; PIP_EXTRA_INDEX_URL can point to it.
TORCH ?= torch==2.13.0
RUN = .venv/bin
TEST = .venv-test/bin

.PHONY: run test lint docs benchmark packaging clean

run: .venv/installed
	$(RUN)/python -m validation.demo
	$(RUN)/proxfit validate

test: .venv-test/installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(TEST)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv-test/installed
	$(TEST)/ruff check .
	$(TEST)/ruff format --check .
	$(TEST)/mypy
	$(TEST)/lint-imports

docs: .venv-test/installed
	$(TEST)/mkdocs build --strict

# make benchmark ARGS="--data FOLDER"
benchmark: .venv-test/installed
	$(TEST)/python -m validation.benchmark $(ARGS)

packaging: .venv-test/installed
	$(TEST)/python -m validation.install

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(RUN)/python -m pip install --quiet --editable .
	touch $@

.venv-test/installed: pyproject.toml
	$(PYTHON) -m venv .venv-test
	$(TEST)/python -m pip install --quiet --editable ".[test,docs,peers]" "$(TORCH)"
	touch $@

clean:
	rm -rf .venv .venv-test site build dist
