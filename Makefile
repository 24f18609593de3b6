# Every target sets up what it needs in .venv. It takes Python 3.11 or newer and a C++17 compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# cuda12 or cuda13, by the driver's version; empty without a driver.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p' \
	| awk '$$1 >= 12 { print "cuda" ($$1 == 12 ? 12 : 13); exit }')
# The tests compile the CUDA sources even without a GPU.
NVRTC := $(or $(CUDA),$(if $(filter Linux,$(shell uname)),cuda13))

# What the CPU library is built from. The install is editable, so Python files need no rebuild.
BUILD_INPUTS := pyproject.toml CMakeLists.txt cuzk_nb/curves.py \
	cuzk_nb/kernels/constants.py $(wildcard cuzk_nb/kernels/native/*/*pp)

CPP_FILES = $(shell find cuzk_nb tests/emulator -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')
NPM := $(shell command -v npm)

comma := ,
empty :=
install = $(BIN)/python -m pip install --disable-pip-version-check --quiet --editable \
	".$(if $(strip $1),[$(subst $(empty) $(empty),$(comma),$(strip $1))])"

.PHONY: demo test lint lab colab dist oldest targets

demo: $(VENV)/.demo
	$(BIN)/cuzk-nb demo

# A file stays in one process, because its tests share fixtures and a notebook's cells a kernel.
test: lint
	$(BIN)/pytest --nbval --numprocesses=auto --dist=loadfile

lint: $(VENV)/.dev tests/node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
ifneq ($(NPM),)
	tests/node_modules/.bin/biome ci --colors=off --error-on-warnings
else
	@echo "npm is not installed, so the JavaScript is not linted."
	@test -z "$(CI)" || { echo "With CI set, that is an error."; exit 1; }
endif

# The readers' fuzz tests and the CPU backend's own, under GCC's AddressSanitizer and UBSan.
ROUNDS ?= 10
SEED ?= $(shell date +%s)
SANITIZED := build/sanitized
.PHONY: fuzz
fuzz:
	SKBUILD_CMAKE_DEFINE=CUZK_SANITIZE=ON SKBUILD_INSTALL_STRIP=false \
		$(MAKE) VENV=$(SANITIZED) NVRTC= $(SANITIZED)/.dev
	CUZK_NB_FUZZ_SEED=$(SEED) CUZK_NB_FUZZ_ROUNDS=$(ROUNDS) \
		LD_PRELOAD="$(foreach x,asan stdc++,$(shell $(CXX) -print-file-name=lib$x.so))" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
		$(SANITIZED)/bin/pytest --capture=sys -m "not gpu" -k "not emulated and not snarkjs" \
		$(patsubst %,tests/test_%.py,fuzz formats prove verify msm cpu_msm ntt frontend compiled witness \
			sparse point_vectors specialize filecoin_payloads filecoin_proofs)

# The Filecoin crates judge our proofs. Making their keys takes most of an hour, but only once.
REFERENCE := build/reference
JUDGE := $(REFERENCE)/release/filecoin-reference
CARGO_FOLDERS := --manifest-path tests/reference/Cargo.toml --target-dir $(REFERENCE)
CURIO := $(REFERENCE)/curio-client
.PHONY: judge reference reference-fixtures lint-rust lint-go protocol
judge:
	cargo build --release $(CARGO_FOLDERS)

reference: judge $(VENV)/.dev
	for kind in window winning snap porep; do $(JUDGE) keys $$kind 2KiB $(REFERENCE)/keys || exit; done
	CUZK_NB_REFERENCE=$(REFERENCE) $(BIN)/pytest tests/test_filecoin_*.py \
		tests/serve/test_serve_verdicts.py
	$(MAKE) $(CURIO)/curio-client
	CUZK_NB_REFERENCE=$(REFERENCE) $(BIN)/pytest tests/serve/test_serve_curio.py

# It is built in a copy, because Go writes the dependencies of Curio's client into go.mod.
$(CURIO)/curio-client: $(wildcard tests/curio/*)
	mkdir -p $(CURIO) && cp $^ $(CURIO)
	cd $(CURIO) && go mod tidy && go vet && go build

# Has the crates write tests/fixtures/filecoin again, which takes about an hour.
reference-fixtures: judge
	$(JUDGE) seal tests/fixtures/filecoin
	$(JUDGE) challenges tests/fixtures/filecoin/challenges.json
	$(JUDGE) rows-table tests/fixtures/filecoin/rows.json 2KiB 16KiB 32KiB 8MiB 512MiB 32GiB 64GiB

lint-rust:
	cargo fmt --check --manifest-path tests/reference/Cargo.toml
	cargo clippy --quiet $(CARGO_FOLDERS) -- --deny warnings

lint-go:
	@gofmt -d tests/curio | { ! grep .; }

# An old protoc, such as 3.21, writes a module that every later protobuf library can load.
protocol:
	protoc -I. --python_out=. --pyi_out=. cuzk_nb/serve/proving.proto

lab: $(VENV)/.lab
	$(BIN)/jupyter-lab notebooks

# Each of these makes clean environments of its own. CI runs colab; the others are for a release.
colab dist oldest targets:
	PYTHON=$(PYTHON) tests/release/check.sh $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: $(BUILD_INPUTS) | $(BIN)/pip
	$(call install,$(CUDA))
	@touch $@

$(VENV)/.dev: $(BUILD_INPUTS) | $(BIN)/pip
	$(call install,dev $(NVRTC))
	@touch $@

$(VENV)/.lab: $(BUILD_INPUTS) | $(BIN)/pip
	$(call install,lab dask $(CUDA))
	@touch $@

tests/node_modules/.installed: tests/package.json
ifeq ($(NPM),)
	@echo "npm is not installed, so the tests that run snarkjs, circom or solc will skip."
else
	npm install --prefix tests --omit=dev --no-package-lock --no-audit --no-fund
	@touch $@
endif
