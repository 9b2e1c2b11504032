PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install weights demo test test-unit lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Fetches the encoder of the demo and the tests ahead of time, for work without a network.
weights: $(INSTALLED)
	$(BIN)/python -c "import timm; timm.create_model('resnet18.a1_in1k', pretrained=True)"

demo: $(INSTALLED)
	$(BIN)/eyescribe demo

test: $(INSTALLED)
	$(BIN)/pytest

test-unit: $(INSTALLED)
	$(BIN)/pytest --ignore tests/system

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
