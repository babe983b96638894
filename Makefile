PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
RUNNABLE := .venv/runnable
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install run test test-cluster lint site bench bench-pipeline

install: $(INSTALLED)

# TORCH_INDEX is the address of another build of PyTorch, such as the one for CPUs.
$(RUNNABLE): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(PIP) --no-deps --index-url '$(TORCH_INDEX)' torch torchvision)
	$(PIP) --editable .
	touch $@

$(INSTALLED): $(RUNNABLE)
	$(PIP) --editable '.[dev]'
	touch $@

run: $(RUNNABLE)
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

site: install
	$(BIN)/mkdocs build

bench: install
	for name in verdicts search netvlad routing fourier; do $(BIN)/python benchmarks/$$name.py || exit; done
	$(if $(CIFAR10),$(BIN)/python benchmarks/backgrounds.py '$(CIFAR10)')
	$(if $(PETS),$(BIN)/python benchmarks/audit.py '$(PETS)')
	$(BIN)/python benchmarks/audit_memory.py
	$(if $(PETS),$(BIN)/python benchmarks/suspects.py '$(PETS)')

bench-pipeline: install
	$(BIN)/python benchmarks/workbench.py
	for name in overhead growth scaling streaming caption_memory question_memory many_maps many_runs; do $(BIN)/python benchmarks/$$name.py || exit; done
