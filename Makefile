# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench gpu

demo: .venv/has-demo
	$(BIN)/python examples/digits.py

test: .venv/has-dev
	$(BIN)/python -m pytest -q -n auto
	REGLUON_GPU_EMULATE=2 $(BIN)/python -m pytest -q -n auto tests/gpu

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-dev
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/resources.py

# On a machine with a GPU: the checks, and then the benchmark beside PyTorch, whose CUDA libraries are its own.
gpu: .venv/has-dev .venv/has-gpu .venv/torch/bin/torchrun
	$(BIN)/python -c "import mxnet as mx; mx.nd.ones(1, mx.gpu())"
	$(BIN)/python -m pytest -q tests/gpu
	$(BIN)/python benchmarks/gpu.py --torch .venv/torch/bin/python --profile

.venv/torch/bin/torchrun: | $(BIN)/python
	$(PYTHON) -m venv .venv/torch
	.venv/torch/bin/python -m pip install --quiet numpy torch

$(BIN)/python:
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/has-%
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
