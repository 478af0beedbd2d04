PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark

# One stamp for each set of extras, so that `make demo` installs no more than a user would.
.venv/installed-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter-out plain,$*),[$*])"
	touch $@

test: .venv/installed-test
	$(BIN)/python -m pytest -q -n auto

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A peer that does not install is skipped, and the tables say so.
benchmark: .venv/installed-plain
	-$(MAKE) .venv/installed-peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)
