# docs/development.md and docs/images.md describe the targets and their variables.

BIN := .venv/bin
# The extras of pyproject.toml that go into .venv.
EXTRAS ?= workloads jax dev
DOCKER ?= docker
# Four processes even on two cores, since many tests wait for a timeout.
# A file's tests stay together, since they share runs. They start bench hundreds of times, so its bytecode is kept.
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder
# Read by the scripts. Left empty, a suitable Python is looked for.
export PYTHON

VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"$$/\1/p' appliance/version.py)
VARIANT ?= cuda
# What a tag starts with. The nightly build makes it nightly-<date>.
RELEASE ?= $(VERSION)
FLAVOUR = $(VARIANT)$(if $(TORCH_NIGHTLY),-torchnightly)$(if $(ANY_TORCH),-anytorch)
TAG = $(RELEASE)-$(FLAVOUR)
# amd64 or arm64. Left empty, an image is for the engine's own architecture, and is pushed under the plain tag.
IMAGE_ARCH ?=
# ROCm has no arm64 build.
IMAGE_PLATFORM = $(addprefix linux/,$(or $(IMAGE_ARCH),$(if $(filter rocm,$(VARIANT)),amd64)))
PUSHED = $(REGISTRY)/bench:$(TAG)
NEEDS_REGISTRY = $(if $(REGISTRY),,$(error Name the registry, as in: make $@ REGISTRY=registry.example.com/team))
# A second name for the image.
IMAGE ?= $(if $(filter cuda,$(FLAVOUR)),bench)

NULL_GPU := build/null-gpu/libcuda.so.1
NULL_GPU_SOURCES := $(wildcard tests/null_gpu/library/*)

.PHONY: help install run test quick null-gpu rehearse footprints lint lint-files image smoke push join host dist check-install site version pin wheels gpu-check measure endurance

help:
	@echo 'make run         install into .venv, then bench run $$(ARGS)'
	@echo 'make test        the tests; NIGHTLY=1 adds the slowest campaigns'
	@echo 'make quick       the fast tests'
	@echo 'make rehearse    full-size rows on a GPU that computes nothing; CARDS=h100 for one card'
	@echo 'make footprints  measure the memory and launches of each row there, for the catalog'
	@echo 'make lint        ruff, mypy and the import rules'
	@echo 'make lint-files  the scripts, Dockerfiles, compose files and workflows'
	@echo 'make image       build an image: VARIANT=cuda (the default), cuda12 or rocm'
	@echo 'make smoke       check its size, and run a few tiny rows in it'
	@echo 'make push        push it to REGISTRY'
	@echo 'make join        put the images pushed with IMAGE_ARCH=amd64 and arm64 under one tag'
	@echo 'make host        install bench-host and bench, with no torch, into build/host'
	@echo 'make dist        build the wheel, into dist/'
	@echo 'make check-install   install the wheel and the git checkout afresh, and run each'
	@echo 'make site        build docs/ as a site, into build/site'
	@echo 'make measure     bench against its baselines; leave the machine idle'
	@echo 'make endurance   100 seeded faults through the command line'
	@echo 'make gpu-check   try the code on a real GPU, part by part; REHEARSAL=1 on the CPU'
	@echo 'make wheels      fetch what gpu-check needs on a machine with torch and no network'
	@echo 'make pin         write requirements/ from pyproject.toml'

install:
	@scripts/install.sh $(EXTRAS)

run: install
	@$(BIN)/bench run $(ARGS)

test: null-gpu
	$(PYTEST) $(if $(NIGHTLY),,-m "not nightly") $(ARGS)

quick: install
	$(PYTEST) -m "not slow and not nightly and not container" $(ARGS)

rehearse: null-gpu
	$(BIN)/python -m tests.null_gpu.rehearse $(CARDS) $(ARGS)

footprints: null-gpu
	$(BIN)/python -m scripts.footprints $(ARGS)

null-gpu: $(NULL_GPU)

# The headers come with torch's NVIDIA wheels.
$(NULL_GPU): $(NULL_GPU_SOURCES) requirements/cuda.txt | install
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O1 -Wall -Werror -shared -fPIC -Wl,-soname,$(@F) -o $@ $(filter %.cpp,$^) \
	    $$(printf -- '-isystem %s ' .venv/lib/python*/site-packages/nvidia/*/include)

measure: install
	$(BIN)/python -m scripts.measure $(ARGS)

endurance: install
	$(BIN)/python -m scripts.campaigns.endurance $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-files: install
	PATH="$(CURDIR)/$(BIN):$$PATH" scripts/lint-files.sh

# The date that TORCH_NIGHTLY carries keeps yesterday's torch from being taken out of the cache.
image:
	@$(if $(filter cuda cuda12 rocm,$(VARIANT)),,$(error VARIANT takes cuda, cuda12 or rocm, not '$(VARIANT)'))
	@$(if $(filter-out amd64 arm64,$(IMAGE_ARCH)),$(error IMAGE_ARCH takes amd64 or arm64, not '$(IMAGE_ARCH)'))
	@$(if $(filter rocm-arm64,$(VARIANT)-$(IMAGE_ARCH)),$(error ROCm has no arm64 build))
	@command -v $(firstword $(DOCKER)) >/dev/null \
	    || { echo 'make image needs Docker, and $(firstword $(DOCKER)) was not found. Install Docker Engine.' >&2; exit 1; }
	@$(DOCKER) version >/dev/null \
	    || { echo 'No Docker engine answers. Start it, and check that this user may use its socket.' >&2; exit 1; }
	$(DOCKER) build --file Dockerfile.$(VARIANT:12=) $(addprefix --platform ,$(IMAGE_PLATFORM)) \
	    $(addprefix --tag ,bench:$(TAG) $(IMAGE)) --build-arg BENCH_VERSION=$(VERSION) \
	    --build-arg BENCH_COMMIT=$(shell git describe --always --dirty --abbrev=40 --exclude='*' 2>/dev/null) \
	    --build-arg CREATED=$(shell date -u +%Y-%m-%dT%H:%M:%SZ) \
	    $(foreach name,VARIANT BASE_IMAGE TORCH_SOURCE ANY_TORCH SOURCE_URL,$(if $($(name)),--build-arg '$(name)=$($(name))')) \
	    $(if $(TORCH_NIGHTLY),--build-arg TORCH_NIGHTLY=$(shell date -u +%Y%m%d)) $(BUILD_FLAGS) .

smoke: host
	DOCKER='$(DOCKER)' PATH="$(CURDIR)/build/host/bin:$$PATH" scripts/smoke.sh bench:$(TAG) build/smoke

push:
	@$(NEEDS_REGISTRY)
	$(DOCKER) tag bench:$(TAG) $(PUSHED)$(addprefix -,$(IMAGE_ARCH))
	$(DOCKER) push $(PUSHED)$(addprefix -,$(IMAGE_ARCH))

join:
	@$(NEEDS_REGISTRY)
	$(DOCKER) buildx imagetools create --tag $(PUSHED) $(PUSHED)-amd64 $(PUSHED)-arm64

host: build/host/.installed

dist: host
	rm -rf build/lib
	build/host/bin/python -m pip wheel --quiet --no-deps --no-index --no-build-isolation --wheel-dir dist .

check-install: install dist
	scripts/check-install.sh dist/bench_appliance-$(VERSION)-py3-none-any.whl $(BIN)/python bench:$(TAG)

site: host
	build/host/bin/python -m pip install --quiet --no-deps --requirement requirements/docs.txt
	build/host/bin/python scripts/docs_site.py build/site

version:
	@echo $(VERSION)

build/host/.installed: pyproject.toml requirements/core.txt
	@python=$$(scripts/find-python.sh) && "$$python" -m venv --clear build/host
	build/host/bin/python -m pip install --quiet --no-deps --requirement requirements/core.txt
	build/host/bin/python -m pip install --quiet --no-index --no-build-isolation --editable .
	@touch $@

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
