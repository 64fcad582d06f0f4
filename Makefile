PYTHON ?= python3

.PHONY: demo test lint golden field accuracy bench lab

demo: .venv/.installed
	.venv/bin/nccl-forensics analyze sample_logs/nccl_uneven_dataset

test: .venv/.installed
	.venv/bin/pytest

lint: .venv/.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

# Rewrites tests/golden, and the table in docs/causes.md. Read the diff.
golden: .venv/.installed
	UPDATE_GOLDEN=1 .venv/bin/pytest tests/test_samples.py
	.venv/bin/python -m tests.table_page

field: .venv/.installed
	.venv/bin/python -m tests.field

accuracy: .venv/.installed
	.venv/bin/python -m tests.accuracy 5000 --first 120000

bench: .venv/.installed
	.venv/bin/python -m tests.bench

lab: .venv-lab/.installed
	.venv-lab/bin/pytest -v -o addopts= tests/lab

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -e '.[all,dev]'
	touch $@

# To choose a build: make lab TORCH='torch --index-url ...'
TORCH ?= torch==2.13.0
# The releases that the table of library calls follows.
LIBRARIES ?= 'accelerate==1.16.*' 'lightning==2.6.*' 'torchmetrics==1.9.*' 'transformers==5.27.*'

.venv-lab/.installed: pyproject.toml Makefile
	$(PYTHON) -m venv .venv-lab
	.venv-lab/bin/pip install --quiet $(TORCH)
	.venv-lab/bin/pip install --quiet -e '.[snapshot]' pytest $(LIBRARIES)
	touch $@
