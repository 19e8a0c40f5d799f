# Each target makes its own environment in .venv, so Python 3.11, make and a C compiler are all that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
RESULTS := benchmarks/results

.PHONY: demo test lint validate bench bench-quick package sanitize clean

demo: $(VENV)/core
	cd examples && $(BIN)/python new_york.py

test: $(VENV)/dev
	$(BIN)/pytest -q -n auto

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint csrc/*/*
	$(BIN)/mypy

# CASES may name a directory of reference data sets, which are then checked too.
validate: $(VENV)/dev
	$(BIN)/python validation/accuracy.py $(CASES) $(ACCURACY)
ifdef CASES
	$(BIN)/python validation/summary_cases.py $(CASES)
	$(BIN)/python validation/counties.py $(CASES)
endif

bench: $(VENV)/bench
	mkdir -p $(RESULTS)
	$(BIN)/pytest benchmarks -q $(if $(CASES),--cases=$(CASES)) --benchmark-quiet --benchmark-json=$(RESULTS)/full.json
	$(BIN)/python benchmarks/report.py $(RESULTS)/full.json --baseline benchmarks/baseline.json --docs

bench-quick: $(VENV)/dev
	mkdir -p $(RESULTS)
	$(BIN)/pytest benchmarks -q --quick --benchmark-quiet --benchmark-json=$(RESULTS)/quick.json
	$(BIN)/python benchmarks/report.py $(RESULTS)/quick.json --baseline benchmarks/baseline.json

# Builds a wheel from the sdist, and runs the New York example from it in a new environment outside the checkout.
package: $(VENV)/dev
	rm -rf dist
	$(BIN)/python -m build --quiet
	directory=$$(mktemp -d) && trap 'rm -rf "$$directory"' EXIT && cd "$$directory" && $(BIN)/python -m venv env \
	&& env/bin/pip install --quiet --no-compile "$$(echo "$(CURDIR)"/dist/*.whl)[plot]" \
	&& env/bin/python "$(CURDIR)/examples/new_york.py"

# Needs gcc. CPython keeps memory until it exits, so leaks are left to tests/robustness.
SANITIZERS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
sanitize: $(VENV)/dev
	CFLAGS="$(SANITIZERS)" LDFLAGS="$(SANITIZERS)" $(BIN)/pip install --quiet --no-deps --upgrade --target build/sanitized .
	PYTHONPATH="$(CURDIR)/build/sanitized" PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" $(BIN)/pytest -q -n auto tests

clean:
	rm -rf $(VENV) build dist pywrap/*.egg-info pywrap/steelyard/_core/*.so

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/core: $(VENV)/pyvenv.cfg setup.py pyproject.toml $(wildcard csrc/*/*)
	$(BIN)/pip install --quiet --no-compile --editable ".[plot]"
	touch $@

$(VENV)/dev $(VENV)/bench: $(VENV)/%: $(VENV)/pyvenv.cfg setup.py pyproject.toml $(wildcard csrc/*/*)
	$(BIN)/pip install --quiet --no-compile --editable ".[$*]"
	touch $(VENV)/core $@
