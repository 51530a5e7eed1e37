PYTHON ?= python3
BIN := .venv/bin
LOWEST := import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print("\n".join(project["dependencies"] + project["optional-dependencies"]["serve"]).replace(">=", "=="))
WHEEL_TESTS := tests/test_docs.py::test_released_examples_run \
	tests/cli/test_help.py tests/api/test_classifier.py tests/models/test_released.py \
	tests/engine/samplers/test_imblearn_adapter.py tests/io/parquet/test_reader.py tests/io/jsonl/test_reader.py \
	tests/workflows/serve/test_server.py::test_replay_equals_predict_across_reload_and_sigterm

.PHONY: demo test test-slow test-docs test-wheel lint

demo: .venv/.installed
	@mkdir -p build
	$(BIN)/rarefit train sample_data/orders.csv --ignore refund -o build/orders.joblib
	$(BIN)/rarefit predict build/orders.joblib sample_data/october.csv --top 5 --explain

test: .venv/.tools
	$(BIN)/pytest -n auto

test-slow: .venv/.tools
	$(BIN)/pytest -n auto -m slow

test-docs: .venv/.tools
	$(BIN)/pytest -n auto -m manual tests/test_docs.py tests/workflows/serve

# The wheel with its `serve` extra, beside the lowest version of each library that pyproject.toml allows.
test-wheel:
	rm -rf build/lowest
	$(PYTHON) -m venv build/lowest
	$(PYTHON) -c '$(LOWEST)' > build/lowest/versions.txt
	build/lowest/bin/pip install --quiet '.[serve]' pytest pytest-xdist hypothesis -r build/lowest/versions.txt
	PYTHONPATH= build/lowest/bin/pytest -n auto -m '' $(WHEEL_TESTS)

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.tools: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable '.[test,lint]'
	@touch $@
