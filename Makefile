# `make demo` and `make test` set up all that they need: system packages, .venv and the build.
# PYTHON=... chooses the interpreter, which third_party/find-python otherwise searches for.

VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH):$(CURDIR)/build/seaweedfs/bin
export PYTHONPATH := $(CURDIR)/python
# Many tests start Python, and torch takes several times as long to import from source.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint format build sanitize test-arm arm-kernels packages test-packages
.PHONY: wheel test-wheel install-latest test-latest gpu-kit test-gpu-kit

demo: build
	$(BIN)/python examples/demo.py $(DATA)

test: test-packages $(VENV)/.test-ready build
	build/dev/tests/native/native_tests
	$(BIN)/python -m pytest -n 2

lint: test-packages $(VENV)/.test-ready build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	find csrc -name '*.cpp' | xargs -P "$$(nproc)" -n 4 $(BIN)/clang-tidy -p build/dev --quiet

format: $(VENV)/.test-ready
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_FILES)

CXX_FILES = $(shell find csrc tests/native -name '*.cpp' -o -name '*.h')

# The extension goes into python/feedline, where .venv finds it.
build: $(VENV)/.ready
	@test -f build/dev/build.ninja || cmake -S . -B build/dev -G Ninja -DFEEDLINE_DEVELOP=ON -DPython_EXECUTABLE=$(BIN)/python
	cmake --build build/dev --parallel "$$(nproc)" $(if $(filter test,$(MAKECMDGOALS)),,--target native_stub)

sanitize: test-packages $(VENV)/.test-ready
	tests/stress/sanitize address,undefined
	tests/stress/sanitize thread

test-arm: $(VENV)/.ready
	tests/arm/run

# The files whose code differs by processor. Highway's headers are the same for all.
arm-kernels: packages
	@third_party/install-packages g++-aarch64-linux-gnu
	grep -rl foreach_target.h csrc | xargs -P "$$(nproc)" -n 1 \
	  aarch64-linux-gnu-g++ -std=c++20 -O1 -Wall -Wextra -Wno-missing-field-initializers -Werror \
	  -Icsrc -idirafter /usr/include -c -o /dev/null

# ARCHIVES names a directory of source archives, to use instead of downloading them.
# WHEEL_PYTHONS names free-threaded Pythons, each of which needs its own wheel.
wheel:
	@third_party/install-packages build-essential pkg-config
	ARCHIVES="$(ARCHIVES)" third_party/bundle/build build/bundle $(WHEEL_PYTHONS)

STABLE_WHEEL := build/bundle/wheels/feedline-*-abi3-manylinux*.whl
WHEEL_VENV := build/wheel-venv
LATEST := $(CURDIR)/build/latest
LATEST_PYTHON := $(LATEST)/env/bin/python
LATEST_WHEEL := $(LATEST)/wheels/feedline-*.whl
KIT_TEST := $(CURDIR)/build/gpu-kit-test
FFMPEG_VERSION = $(shell awk '$$1 == "ffmpeg" { print $$2 }' third_party/bundle/sources.txt)

# These use an installed feedline, and not the checkout's.
test-wheel install-latest test-latest gpu-kit test-gpu-kit: PYTHONPATH =

test-wheel: wheel test-packages
	test -d $(WHEEL_VENV) || build/bundle/python/bin/python -m venv $(WHEEL_VENV)
	$(WHEEL_VENV)/bin/pip install -q --no-compile -r tests/requirements.txt
	$(WHEEL_VENV)/bin/pip install -q --force-reinstall --no-deps $(STABLE_WHEEL)
	PATH="$(CURDIR)/$(WHEEL_VENV)/bin:$$PATH" python -m pytest -n 2 -o pythonpath=tests

# The package as users have it: on the latest Python, and with the wheel's version of FFmpeg.
# That FFmpeg needs conda-forge's C++ library, which only a Python in the same prefix loads.
install-latest: packages
	third_party/create-conda-environment $(LATEST)/env python=3.15 pip 'ffmpeg=$(FFMPEG_VERSION)=lgpl*'
	$(LATEST_PYTHON) -m pip install -q --root-user-action=ignore --no-compile -r tests/requirements-latest.txt
	rm -rf $(LATEST)/wheels
	PATH="$$PATH:$(LATEST)/env/bin" PKG_CONFIG_PATH=$(LATEST)/env/lib/pkgconfig $(LATEST_PYTHON) -m pip wheel -q \
	  --no-deps --no-build-isolation --check-build-dependencies -C build-dir=$(LATEST)/cmake -w $(LATEST)/wheels .
	$(LATEST_PYTHON) -m pip uninstall -q -y --root-user-action=ignore feedline
	$(LATEST_PYTHON) -m pip install -q --root-user-action=ignore --no-compile "$$(echo $(LATEST_WHEEL))[all]"

test-latest: install-latest test-packages
	$(LATEST_PYTHON) -m pytest -n 2 -o pythonpath=tests @tests/latest-subset.txt

# All that tests/gpu/run needs on a machine with Python 3.12 and PyTorch, but no network or compiler.
gpu-kit: wheel
	tests/gpu/make-kit build/bundle/python/bin/python $(STABLE_WHEEL) build/gpu-kit

# The same conversion, of a wheel that is faster to build, with the GPU machines' versions.
# That wheel links to the libraries in $(LATEST). torchvision 0.26 bundles an older libjpeg.so.8.
test-gpu-kit: install-latest
	third_party/create-conda-environment $(KIT_TEST)/env python=3.12 pip
	$(KIT_TEST)/env/bin/python -m pip install -q --root-user-action=ignore --no-compile -r tests/gpu/requirements.txt
	tests/gpu/make-kit $(LATEST_PYTHON) $(LATEST_WHEEL) $(KIT_TEST)/kit
	LD_LIBRARY_PATH=$(LATEST)/env/lib LD_PRELOAD=$(LATEST)/env/lib/libjpeg.so.8 \
	  PYTHONPATH=$(KIT_TEST)/kit $(KIT_TEST)/env/bin/python tests/gpu/check_kit.py

packages:
	@third_party/install-packages $$(cat third_party/apt-packages.txt)

test-packages:
	@third_party/install-packages $$(cat tests/apt-packages.txt)

# An existing environment is reused if its Python suits, and replaced only if this rule created it.
$(VENV)/.ready: .python-version | packages
	@if third_party/find-python $(BIN)/python >/dev/null 2>&1; then exit; fi; \
	if [ -e $(VENV)/bin ] && [ ! -e $@ ]; then \
	  echo "$(VENV) has no suitable Python. Remove it, or pass VENV=another_directory." >&2; exit 1; fi; \
	python=$$(third_party/find-python $(PYTHON)) && echo "Creating $(VENV) with $$python" && \
	  "$$python" -m venv $(if $(wildcard $@),--clear) $(VENV)
	rm -f build/dev/CMakeCache.txt build/dev/build.ninja python/feedline/_native.*.so
	$(BIN)/python -m ensurepip --default-pip >/dev/null
	$(BIN)/pip install -q --upgrade cmake ninja nanobind numpy pillow tqdm
	echo $(CURDIR)/python > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/feedline.pth"
	touch $@

$(VENV)/.test-ready: tests/requirements.txt $(VENV)/.ready
	$(BIN)/pip install -q --no-compile --upgrade -r tests/requirements.txt
	touch $@
