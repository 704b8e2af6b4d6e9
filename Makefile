PYTHON ?= python3
BIN := .venv/bin
# An editable install links each file, so it is made again when the list of files changes.
FILES := $(shell find zoo layers datasets scripts -type f -not -name '*.pyc' | sort | cksum | cut -d' ' -f1)
INSTALLED := .venv/.files-$(FILES)

.PHONY: train test test-jax lint install lock

train: install
	$(BIN)/python scripts/train.py --model cbm $(ARGS)

test: install
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

# The tests' arrays are tiny, so optimising their code would take longer than running it.
test-jax: export JAX_DISABLE_MOST_OPTIMIZATIONS = 1
test-jax: export XLA_FLAGS = --xla_cpu_use_fusion_emitters=false
test-jax: install
	KERAS_BACKEND=jax $(BIN)/python -m pytest -n 2 --dist loadfile \
		tests/layers tests/released tests/zoo/test_registry.py tests/zoo/test_models.py $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml setup.py constraints.txt
	@echo "Installing clinzoo into .venv. The first time takes a few minutes."
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@rm -f .venv/.files-* && touch $@

lock:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt
