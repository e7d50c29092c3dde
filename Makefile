# The front door; CMake and Ninja do the building. See docs/contributing.md.

# Set these on the command line. The environment does not count: conda, for one, exports BUILD.
BUILD = build
PREFIX = /usr/local
CUDA = ON
VENV_CUDA = $(CUDA)
CMAKE_ARGS =
CTEST_ARGS =
PYTEST_ARGS =
BENCH_ARGS =
FUZZ_SECONDS = 120
FUZZ_TARGETS =
NCCL_HEADERS = $(BUILD)/nccl-2.32.3

VENV := .venv
WHEEL_BUILD = $(BUILD)/wheel
PYTEST = env -u PYTHONDONTWRITEBYTECODE $(VENV)/bin/pytest -q $(PYTEST_ARGS)
REQUIREMENTS := scripts/requirements.txt $(wildcard bench/requirements.txt)
CONFIGURE = cmake -S . -G Ninja --log-level=WARNING $(CMAKE_ARGS)
CONFIGURE_TESTS = $(CONFIGURE) -DPLAIT_NCCL_HEADERS='$(abspath $(NCCL_HEADERS))'
CTEST = ctest --parallel 2 --output-on-failure --no-tests=error $(CTEST_ARGS)

# Ninja already uses every core, and CTest runs as many tests at once as they can bear.
.NOTPARALLEL:
.PHONY: all demo test test-plain test-asan test-tsan test-python test-slow test-gpu fuzz lint \
        coverage configure-tests require-tests build-asan build-tsan format bench bench-programs \
        venv fill-venv install clean help

all: ## Build the library, the drop-in and the plugin for NCCL, and the command
	@scripts/require.sh build
	@$(CONFIGURE) -B $(BUILD) -DPLAIT_WITH_CUDA=$(CUDA) -DCMAKE_INSTALL_PREFIX='$(PREFIX)' \
	    $(if $(wildcard $(BUILD)/CMakeCache.txt),,-DPLAIT_BUILD_TESTS=OFF)
	@cmake --build $(BUILD) --target plait plait_command plait_nccl_net

demo: all ## Run all-reduce between two processes, from 8 B to 64 MiB
	@scripts/demo.sh $(BUILD)

test: test-plain test-asan test-tsan test-python ## Run the tests that need no GPU, but for the slow ones

require-tests:
	@scripts/require.sh build test
	@$(if $(NCCL_HEADERS),python3 scripts/fetch_nccl_headers.py '$(NCCL_HEADERS)')

configure-tests: require-tests
	@$(CONFIGURE_TESTS) -B $(BUILD) -DPLAIT_WITH_CUDA=$(CUDA) -DPLAIT_BUILD_TESTS=ON

test-plain: configure-tests ## Only in the optimised build
	@cmake --build $(BUILD)
	@$(CTEST) --test-dir $(BUILD) --label-exclude 'gpu|slow'
	@python3 -B tests/bed --layout 0 true || [ $$? = 77 ] # Says why, if its tests were skipped.

# Two makes may want one at once, as in .ci/run.
build-asan: SANITIZE = address,undefined
build-tsan: SANITIZE = thread
build-asan build-tsan: build-%: require-tests
	@mkdir -p $(BUILD)/$*
	@flock $(BUILD)/$* $(CONFIGURE_TESTS) -B $(BUILD)/$* -DPLAIT_WITH_CUDA=OFF \
	    -DPLAIT_SANITIZE=$(SANITIZE)
	@flock $(BUILD)/$* cmake --build $(BUILD)/$*

test-asan: ## Only under AddressSanitizer and UndefinedBehaviorSanitizer
test-tsan: ## Only under ThreadSanitizer
test-asan test-tsan: test-%: build-%
	@scripts/sanitized.sh $(CTEST) --test-dir $(BUILD)/$* --label-exclude 'gpu|heavy|slow'

test-python: venv ## Only those of the Python package and the PyTorch backend
	@$(PYTEST)

test-slow: configure-tests venv ## Run the tests that take too long for `make test`
	@scripts/require.sh slow
	@cmake --build $(BUILD)
	@$(CTEST) --test-dir $(BUILD) --label-regex slow --label-exclude gpu
	@$(PYTEST) -m slow

test-gpu: configure-tests ## Run the tests that need a GPU
	@cmake --build $(BUILD)
	@tests/cuda/run-gpu-tests.sh $(BUILD)
	@BUILD_UNDER_TEST=$(BUILD) python3 -B tests/doctor/test_gpu.py
	@python3 -B tests/nccl/gpu/run.py $(BUILD)
	@python3 -B tests/dedup/gpu/run.py $(BUILD)
	@$(MAKE) venv
	@$(PYTEST) -m gpu

fuzz: require-tests ## Fuzz each parser with libFuzzer, for FUZZ_SECONDS
	@scripts/require.sh fuzz
	@$(CONFIGURE) -B $(BUILD)/fuzz -DCMAKE_C_COMPILER=clang -DPLAIT_WITH_CUDA=OFF -DPLAIT_WERROR=OFF \
	    -DPLAIT_SANITIZE=address,undefined,fuzzer-no-link
	@cmake --build $(BUILD)/fuzz --target fuzz_guided
	@scripts/sanitized.sh scripts/fuzz.sh $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# Counting slows the ranks and adds symbols, so a test that fails here does not stop the report.
coverage: require-tests ## Say which lines the tests of the optimised build run
	@scripts/require.sh coverage
	@$(CONFIGURE_TESTS) -B $(BUILD)/coverage -DCMAKE_C_COMPILER=clang -DPLAIT_COVERAGE=ON \
	    -DPLAIT_WITH_CUDA=$(CUDA) -DPLAIT_WERROR=OFF
	@cmake --build $(BUILD)/coverage
	@rm -rf $(BUILD)/coverage/counts
	-@$(CTEST) --test-dir $(BUILD)/coverage --label-exclude 'gpu|slow'
	@python3 -B scripts/line_coverage.py $(BUILD)/coverage

lint: configure-tests $(VENV)/pytorch ## Check format, static analysis, types and layers
	@scripts/require.sh lint
	@$(CONFIGURE) -B $(BUILD)/without-cuda -DPLAIT_WITH_CUDA=OFF
	@scripts/lint.sh check $(BUILD)

format: $(VENV)/installed ## Lay out the C, CUDA and Python files
	@scripts/require.sh lint
	@scripts/lint.sh format

bench: all $(VENV)/installed ## Measure Plait beside its peers and draw the plot
	@$(VENV)/bin/python bench/compare.py --build $(BUILD) $(BENCH_ARGS)
	@$(if $(BENCH_ARGS),,$(MAKE) --no-print-directory bench-programs)

bench-programs: configure-tests venv ## Only the measurements that have programs of their own
	@cmake --build $(BUILD)
	@bench/programs.sh $(BUILD) $(BENCH_ARGS)

# Two makes may want it at once, as in .ci/run.
venv: ## Make .venv, with the Python tools, PyTorch and Plait
	@flock Makefile $(MAKE) --no-print-directory fill-venv

fill-venv: $(VENV)/pytorch
	@scripts/require.sh build
	$(VENV)/bin/pip install --quiet --no-build-isolation --no-deps . \
	    --config-settings=build-dir=$(WHEEL_BUILD) \
	    --config-settings=cmake.define.PLAIT_WITH_CUDA=$(VENV_CUDA)

$(VENV)/pytorch: scripts/requirements-pytorch.txt $(VENV)/installed
	$(VENV)/bin/uv pip install --quiet --python $(VENV)/bin/python --requirements $<
	@touch $@

$(VENV)/installed: $(REQUIREMENTS)
	@scripts/require.sh venv
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet $(addprefix --requirement=,$^)
	@touch $@

install: all ## Install under PREFIX, and under DESTDIR if that is set
	@cmake --install $(BUILD) --prefix '$(PREFIX)'

# Only a folder that CMake has configured, so that a slip in BUILD loses nothing.
clean: ## Remove the builds
	@for folder in $(addprefix $(BUILD)/,asan tsan coverage fuzz wheel) $(BUILD); do \
	    if [ -f $$folder/CMakeCache.txt ] && [ ! -f $$folder/CMakeLists.txt ]; then \
	        rm -rf $$folder; \
	    fi; \
	done

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile
