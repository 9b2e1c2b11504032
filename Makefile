PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
IMAGES ?= /var/tmp/eyescribe-images
# The containers' tests need a network namespace of their own, with nothing but loopback in it.
ISOLATE ?= $(or $(wildcard ../shared/bin/loopback-only),unshare --net --pid --fork --mount-proc)
EYESCRIBE_TEST_DATA ?= $(realpath ../shared/data)

.PHONY: install weights servers demo test test-slow test-image test-unit lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Fetches the encoder of the demo and the tests ahead of time, for work without a network.
weights: $(INSTALLED)
	$(BIN)/python -c "import timm; timm.create_model('resnet18.a1_in1k', pretrained=True)"

# The S3 store, database and Kubernetes API server that the cluster tests run against.
servers: .servers/.installed

.servers/.installed:
	micromamba create --yes --quiet --prefix $(CURDIR)/.servers --channel conda-forge \
		seaweedfs=4 postgresql=18 etcd=3 kubernetes-server=1.34 kubernetes-client=1.34 kustomize=5
	touch $@

demo: $(INSTALLED)
	$(BIN)/eyescribe demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 4 --dist loadgroup -m 'not slow'

test-slow: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m slow

test-image: $(INSTALLED) servers
	tests/image/build.sh $(IMAGES)
	EYESCRIBE_TEST_IMAGES=$(IMAGES) EYESCRIBE_TEST_DATA=$(EYESCRIBE_TEST_DATA) \
		EYESCRIBE_TEST_EVERYTHING=1 $(ISOLATE) $(BIN)/pytest --exitfirst tests/image

test-unit: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/datasets tests/models tests/platform

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
