PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test test-gpu test-scikit-learn lint docs pictures benchmark

# One stamp for each set of extras, so that `make demo` installs no more than a user would.
.venv/installed-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter-out plain,$*),[$*])"
	touch $@

# The Wisconsin breast cancer table (Wolberg, Street and Mangasarian), which scikit-learn bundles.
define DEMO_DATA
from sklearn.datasets import load_breast_cancer
data = load_breast_cancer(as_frame=True)
table = data.data.assign(diagnosis=data.target_names[data.target]).sample(frac=1, random_state=0)
table[:450].to_csv("build/demo/train.csv", index=False)
table[450:].to_csv("build/demo/test.csv", index=False)
endef
export DEMO_DATA

demo: .venv/installed-plain
	mkdir -p build/demo
	$(BIN)/python -c "$$DEMO_DATA"
	$(BIN)/widemargin train build/demo/train.csv --target diagnosis --test build/demo/test.csv -o build/demo/model.wm \
		--report build/demo/report.html
	$(BIN)/widemargin predict build/demo/model.wm build/demo/test.csv -o build/demo/predictions.csv

test: .venv/installed-test
	$(BIN)/python -m pytest -q -n auto --dist loadgroup

# In an environment of its own, so that the other targets show that nothing else needs PyTorch.
.venv-gpu/installed: pyproject.toml
	test -x .venv-gpu/bin/python || $(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/python -m pip install --quiet --no-compile --editable ".[gpu]" pytest pytest-xdist $(TORCH)
	touch $@

# Without a GPU, the same Triton programs run under its interpreter.
test-gpu: .venv-gpu/installed
	nvidia-smi >/dev/null 2>&1 || export TRITON_INTERPRET=1; \
		.venv-gpu/bin/python -m pytest -q -n auto --maxprocesses 4 -m gpu tests/operators tests/cli/test_device.py

# scikit-learn's own SVM tests, with our classes in place of its own. Its warnings are not errors.
test-scikit-learn: .venv/installed-test
	$(BIN)/python -m pytest -q -n auto -o filterwarnings= -p tests.scikit_learn_suite --pyargs sklearn.svm.tests

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site

pictures: .venv/installed-plain
	$(BIN)/python docs/draw.py

# A peer that does not install is skipped, and the tables say so.
benchmark: .venv/installed-plain
	-$(MAKE) .venv/installed-peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)
