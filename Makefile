PYTHON ?= python3
EXTRAS ?= dev
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed-$(EXTRAS)
TYPECHECK := build/typecheck

QUICK := tests/ir tests/analysis tests/abi tests/linker/resolution tests/linker/checks

# Tests start thousands of commands, and each would compile irlink again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test quick lint clean

setup: $(READY)

$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$(EXTRAS)]'
	$(BIN)/python -m compileall -q irlink transforms jit fuzz
	touch $@

demo: $(READY)
	$(BIN)/irlink link examples/demo/kernel.ll examples/demo/decoder.ll
	$(BIN)/irlink run examples/demo/kernel.ll examples/demo/decoder.ll

test: $(READY)
	$(BIN)/pytest --numprocesses auto $(PYTEST_FLAGS)

# The core's tests that need no oracle. The limit keeps a slow test from joining them unnoticed.
quick: $(READY)
	IRLINK_QUICK_TESTS=1 $(BIN)/pytest --numprocesses auto --timeout 20 -rN $(QUICK) $(PYTEST_FLAGS)

# mypy and import-linter can't follow setuptools' package-dir, so they check a tree of links in the installed shape.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(TYPECHECK)/irlink
	mkdir -p $(TYPECHECK)/irlink
	ln -s $(abspath $(wildcard irlink/*) transforms jit fuzz) $(TYPECHECK)/irlink/
	cd $(TYPECHECK) && $(abspath $(BIN))/lint-imports --no-cache $(abspath .importlinter)
	cd $(TYPECHECK) && $(abspath $(BIN))/mypy --strict --config-file $(abspath pyproject.toml) -p irlink
	cd $(TYPECHECK) && $(abspath $(BIN))/mypy --strict --config-file $(abspath pyproject.toml) \
		$(abspath $(wildcard benchmarks/*.py examples/*.py examples/*/*.py))

clean:
	rm -rf $(VENV) build dist *.egg-info
