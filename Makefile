PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install run test test-cluster lint bench bench-pipeline

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

run: install
	$(BIN)/sdc run

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-cluster: install
	$(BIN)/pytest -m cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports --no-cache

bench: install
	for name in search netvlad routing fourier; do $(BIN)/python benchmarks/$$name.py || exit; done
	$(if $(CIFAR10),$(BIN)/python benchmarks/backgrounds.py '$(CIFAR10)')
	$(if $(PETS),$(BIN)/python benchmarks/audit.py '$(PETS)')

bench-pipeline: install
	for name in overhead growth scaling streaming caption_memory question_memory many_maps; do $(BIN)/python benchmarks/$$name.py || exit; done
