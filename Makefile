# docs/development.md describes the targets and their variables.

BIN := .venv/bin
# The extras of pyproject.toml that go into .venv.
EXTRAS ?= workloads dev
DOCKER ?= docker
IMAGE ?= bench
# Read by the scripts. Left empty, a suitable Python is looked for.
export PYTHON

.PHONY: help install run test quick lint image pin wheels gpu-check

help:
	@echo 'make run         install into .venv, then bench run $$(ARGS)'
	@echo 'make test        all tests'
	@echo 'make quick       the fast tests'
	@echo 'make lint        ruff, mypy and the import rules'
	@echo 'make image       build the CUDA image, tagged bench'
	@echo 'make gpu-check   the GPU tests, then full-size rows'
	@echo 'make wheels      fetch what gpu-check needs on a machine with torch and no network'
	@echo 'make pin         write requirements/ from pyproject.toml'

install:
	@scripts/install.sh $(EXTRAS)

run: install
	@$(BIN)/bench run $(ARGS)

test: install
	$(BIN)/python -m pytest $(ARGS)

quick: install
	$(BIN)/python -m pytest -m "not slow and not container" $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

image:
	@command -v $(firstword $(DOCKER)) >/dev/null \
	    || { echo 'make image needs Docker, and $(firstword $(DOCKER)) was not found. Install Docker Engine.' >&2; exit 1; }
	@$(DOCKER) version >/dev/null \
	    || { echo 'No Docker engine answers. Start it, and check that this user may use its socket.' >&2; exit 1; }
	$(DOCKER) build --file Dockerfile.cuda --tag $(IMAGE) --platform linux/amd64 \
	    --build-arg BENCH_COMMIT=$(shell git describe --always --dirty --abbrev=40 --exclude='*' 2>/dev/null) \
	    $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE)) $(BUILD_FLAGS) .

# These two keep clear of .venv, which cannot be made while the pins are behind pyproject.toml.
pin: build/tools/bin/uv
	@build/tools/bin/python scripts/pin.py --uv $< $(UPGRADE)

wheels:
	@python=$$(scripts/find-python.sh) && "$$python" scripts/wheels.py fetch

build/tools/bin/uv:
	@python=$$(scripts/find-python.sh) && "$$python" -m venv --clear build/tools
	build/tools/bin/python -m pip install --quiet uv

gpu-check:
	@EXTRAS='$(EXTRAS)' scripts/gpu-check.sh $(ARGS)
