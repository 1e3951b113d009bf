PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test lint bench gpu-check docs install-check

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --upgrade --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/wilsonzoo demo

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

# mypy and import-linter need the source laid out by import name.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed
	cp -R zoo build/typed/wilsonzoo && cp -R schemas trainers build/typed/wilsonzoo
	$(BIN)/mypy build/typed/wilsonzoo
	PYTHONPATH=build/typed $(BIN)/lint-imports --no-cache

# PEERS names other codes' binaries, and BENCH sections or options: see `make bench BENCH=--help`.
bench: $(READY)
	PYTHONPATH=tests $(BIN)/python -m benchmarks.bench $(PEERS) $(BENCH)

# Give BIN, the folder of a Python with a CUDA build of torch and the `dev` extra, to use it in place of .venv.
gpu-check: $(if $(filter .venv/bin,$(BIN)),$(READY))
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch finds no GPU'"
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -m gpu -n auto --maxprocesses 14 tests/kernels tests/lattice tests/test_gpu.py
	PYTHONPATH=tests $(BIN)/python -m benchmarks.gpu

docs: $(READY)
	$(BIN)/wilsonzoo pages site
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# Installs a wheel as a user would, with the interpreter PYTHON, and measures an ensemble outside the checkout.
install-check:
	bash .ci/install-check $(PYTHON)
