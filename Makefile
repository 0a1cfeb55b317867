# Needs Rust, Python 3.10 or later, Node and make. All else is installed under .venvs.
#
#   make demo    AutoGen agents calling a shop's tools through the sidecar, a model's code in a
#                sandbox, then a support desk
#                (REAL_MODEL=NAME, with OPENAI_API_KEY, takes the place of the shop's scripted model)
#   make demo-ui  the inbox and the ledger in a browser, on a day of calls
#   make test    every linter, type checker and test
#   make vsix    the VS Code extension, as dist/sidecall.vsix
#   make test-vscode  that extension in a real editor (needs micromamba and Chromium; some minutes)
#   make test-release-1  release 1's own tests, taken from git, against this build
#   make check-macos  type-check for Apple silicon, on Linux (needs micromamba)
#   make bench   sidecall and its peers, side by side (BENCH=--help lists the options)
#   make chaos   150,000 calls while workers and sidecars are killed (Linux; some minutes)
#   make chaos-fleet  the same on eight sidecars and one PostgreSQL, which fails too
#   make fuzz    each fuzz target for FUZZ_SECONDS (needs `cargo install cargo-fuzz`)
#   make lock    pin requirements/*.txt again, after a change to requirements/*.in
#   make generate  rewrite the schemas, the TypeScript types and the snapshots of flags and names

CARGO ?= cargo
PYTHON ?= python3
UV_VERSION := 0.13.15
MACOS_RUST_VERSION := 1.96.0
ZIG_VERSION := 0.17.1

# The frameworks conflict, so each group has an environment, described in requirements/.
ENVS := main v02 ag2classic successors others
READY := $(ENVS:%=.venvs/%/.ready)
UV := .venvs/uv/bin/uv
CLIENT := clients/python/sidecall
TYPESCRIPT := clients/typescript
VSCODE := clients/vscode
CODE_SERVER := .venvs/code-server/bin/code-server
BIOME := $(CURDIR)/$(TYPESCRIPT)/node_modules/.bin/biome
# Without micromamba, the test of an editor uses the one on the PATH, or says that it is skipped.
NVIM := $(if $(shell command -v micromamba),.venvs/nvim/bin/nvim)
HELIX := $(if $(shell command -v micromamba),.venvs/helix/bin/hx)
# conda-forge's PostgreSQL, where the machine has none. Without either, its tests say that they are skipped.
POSTGRES := $(if $(shell $(PYTHON) tests/postgres.py --find),,$(if $(shell command -v micromamba),.venvs/postgres/bin/postgres))

# The client is installed in none of them: hosts and workers import it from this checkout.
export PYTHONPATH := $(CURDIR)/clients/python
export SIDECALL_BIN ?= $(abspath $(or $(CARGO_TARGET_DIR),target))/debug/sidecall

.PHONY: test test-rust test-python test-typescript lint lint-rust lint-python lint-typescript
.PHONY: vsix lint-vscode test-vsix test-vscode picture-vscode
.PHONY: test-release-1 check-macos
.PHONY: demo demo-shop demo-ui picture bytecode bench chaos chaos-fleet fuzz build envs format generate lock

test: lint test-rust test-python test-typescript test-vsix

lint: lint-rust lint-python lint-typescript lint-vscode

lint-rust:
	$(CARGO) fmt --check
	rustfmt --check --edition 2024 benches/rmcp_peer/server.rs fuzz/target.rs
	$(CARGO) clippy --locked --all-targets -- -D warnings

# Modules that import a framework which `main` does not have.
V02_SOURCES := $(wildcard $(CLIENT)/*/*v02*.py)
SUCCESSOR_SOURCES := $(CLIENT)/integrations/ag2.py $(CLIENT)/integrations/maf.py
mypy = .venvs/$(1)/bin/mypy --cache-dir .mypy_cache/$(1)

lint-python: $(READY)
	.venvs/main/bin/ruff check
	.venvs/main/bin/ruff format --check
	$(call mypy,main) $(CLIENT) $(addprefix --exclude ,$(V02_SOURCES) $(SUCCESSOR_SOURCES))
	$(call mypy,main) benches examples
	$(call mypy,ag2classic) $(V02_SOURCES)
	$(call mypy,successors) $(SUCCESSOR_SOURCES)

test-rust: $(POSTGRES)
	$(PYTHON) tests/postgres.py $(CARGO) test --locked

test-python: build bytecode $(READY) $(NVIM) $(HELIX) $(POSTGRES) $(TYPESCRIPT)/node_modules tests/mcp/typescript/node_modules tests/ui/node_modules
	.venvs/main/bin/pytest -q -n 3
	.venvs/v02/bin/pytest -q -n 3 tests/bridges
	.venvs/ag2classic/bin/pytest -q -n 3 tests/bridges
	.venvs/successors/bin/pytest -q -n 2 tests/bridges
	.venvs/others/bin/pytest -q -n 2 tests/other_frameworks

lint-typescript: $(TYPESCRIPT)/node_modules
	cd $(TYPESCRIPT) && npm run --silent lint
	$(BIOME) lint --error-on-warnings tests/mcp/typescript/*.mjs
	cd src/ui/assets && $(BIOME) ci --colors=off --error-on-warnings

test-typescript: build $(TYPESCRIPT)/node_modules
	cd $(TYPESCRIPT) && npm test

lint-vscode: $(VSCODE)/node_modules
	cd $(VSCODE) && npm run --silent lint

vsix: $(VSCODE)/node_modules
	mkdir -p dist
	cd $(VSCODE) && npm run --silent vsix -- --out $(CURDIR)/dist/sidecall.vsix

test-vsix: vsix
	cd $(VSCODE) && npm run --silent test

test-vscode: build vsix .venvs/main/.ready $(CODE_SERVER)
	SIDECALL_REQUIRE_BROWSER=1 .venvs/main/bin/pytest -q --timeout 600 tests/vscode

test-release-1: build bytecode $(READY) $(TYPESCRIPT)/node_modules
	cd $(TYPESCRIPT) && npm run --silent build
	.venvs/main/bin/python tests/releases/run.py 1

# Zig has Apple's headers, so it can compile the C of SQLite and ring. Nothing is linked or run.
MACOS := $(CURDIR)/.venvs/macos
ZIG := $(MACOS)/zig/ziglang/zig

check-macos: $(MACOS)/.ready
	PATH="$(MACOS)/bin:$$PATH" CARGO_TARGET_DIR=$(or $(CARGO_TARGET_DIR),target)/macos \
		CARGO_TARGET_$(shell uname -m | tr a-z A-Z)_UNKNOWN_LINUX_GNU_LINKER=cc CRATE_CC_NO_DEFAULTS=1 \
		CC_aarch64_apple_darwin="$(ZIG) cc -target aarch64-macos" AR_aarch64_apple_darwin="$(ZIG) ar" \
		cargo clippy --locked --all-targets --target aarch64-apple-darwin -- -D warnings

generate: .venvs/main/.ready $(TYPESCRIPT)/node_modules
	SIDECALL_GENERATE=1 $(CARGO) test --locked --lib generated_
	SIDECALL_GENERATE=1 .venvs/main/bin/pytest -q tests/client/test_public_api.py -k surface
	cd $(TYPESCRIPT) && npm run --silent generate

demo: demo-shop .venvs/main/.ready
	@.venvs/main/bin/python examples/demo/model_code.py
	@.venvs/main/bin/python examples/support_desk/main.py

demo-shop: build .venvs/main/.ready .venvs/v02/.ready
	@.venvs/main/bin/python examples/demo/autogen_07.py $(if $(REAL_MODEL),--real-model $(REAL_MODEL))
	@.venvs/v02/bin/python examples/demo/autogen_02.py $(if $(REAL_MODEL),--real-model $(REAL_MODEL))

demo-ui: build .venvs/main/.ready
	@.venvs/main/bin/python examples/demo/desk_day.py

# The README's pictures, from real runs.
picture: build .venvs/main/.ready
	COLUMNS=110 $(MAKE) --silent demo-shop | $(PYTHON) examples/demo/picture.py > docs/demo.svg
	USER=manager .venvs/main/bin/python examples/demo/desk_picture.py docs/ui.png

picture-vscode: build vsix .venvs/main/.ready $(CODE_SERVER)
	PYTHONPATH=tests:examples/demo .venvs/main/bin/python tests/vscode/picture.py docs/vscode.png

RELEASE := $(or $(CARGO_TARGET_DIR),target)/release

bench: .venvs/main/.ready .venvs/successors/.ready $(POSTGRES)
	$(CARGO) build --locked --release --bins --examples
	$(CARGO) build --locked --release --examples --manifest-path benches/rmcp_peer/Cargo.toml \
		--target-dir $(dir $(RELEASE))
	.venvs/main/bin/python benches/run.py $(RELEASE) $(BENCH)

chaos: .venvs/main/.ready
	$(CARGO) build --locked --release --bins --examples
	.venvs/main/bin/python tests/chaos/chaos.py $(RELEASE)/sidecall $(RELEASE)/examples/rust_tools

chaos-fleet: .venvs/main/.ready $(POSTGRES)
	$(CARGO) build --locked --release --bins --examples
	.venvs/main/bin/python tests/chaos/fleet.py $(RELEASE)/sidecall $(RELEASE)/examples/rust_tools

FUZZ_SECONDS ?= 600
SEEDS_transcript := protocol/conformance
SEEDS_agents := src/cli/init

fuzz: $(addprefix fuzz-,$(notdir $(wildcard fuzz/seeds/*)))

fuzz-%:
	mkdir -p fuzz/corpus/$*
	FUZZ_TARGET=$* $(CARGO) fuzz run --fuzz-dir fuzz/.crate --sanitizer none --codegen-units 16 \
		target fuzz/corpus/$* fuzz/seeds/$* $(SEEDS_$*) -- \
		$(addprefix -dict=,$(wildcard fuzz/dictionaries/$*.dict)) \
		-max_len=4096 -timeout=10 -max_total_time=$(FUZZ_SECONDS)

build:
	@$(CARGO) build --locked --bins --examples

# Tests start thousands of workers. Where Python may write no bytecode, each would compile the client.
bytecode: .venvs/main/.ready
	.venvs/main/bin/python -m compileall -q $(CLIENT)

envs: $(READY) $(TYPESCRIPT)/node_modules

format: .venvs/main/.ready $(TYPESCRIPT)/node_modules $(VSCODE)/node_modules
	$(CARGO) fmt
	.venvs/main/bin/ruff check --fix-only
	.venvs/main/bin/ruff format
	cd $(TYPESCRIPT) && npm run --silent format
	cd $(VSCODE) && npm run --silent format
	cd src/ui/assets && $(BIOME) check --write

lock: $(ENVS:%=lock-%)

lock-%: | $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.10 --no-header --no-annotate \
		$(addprefix --overrides ,$(wildcard requirements/$*.override)) \
		requirements/$*.in --output-file requirements/$*.txt

%/node_modules: %/package-lock.json
	cd $(@D) && npm ci --no-audit --no-fund
	@touch $@

.venvs/nvim/bin/nvim:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venvs/nvim --override-channels \
		--channel conda-forge 'nvim>=0.11'

.venvs/helix/bin/hx:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venvs/helix --override-channels \
		--channel conda-forge helix

$(CODE_SERVER):
	micromamba create --quiet --yes --prefix $(CURDIR)/.venvs/code-server --override-channels \
		--channel conda-forge 'code-server=4.114'

$(MACOS)/.ready: | $(UV)
	micromamba create --quiet --yes --prefix $(MACOS) --override-channels --channel conda-forge \
		rust=$(MACOS_RUST_VERSION) rust-std-aarch64-apple-darwin=$(MACOS_RUST_VERSION)
	$(UV) pip install --quiet --python .venvs/uv/bin/python --target $(MACOS)/zig ziglang==$(ZIG_VERSION)
	@touch $@

.venvs/postgres/bin/postgres:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venvs/postgres --override-channels \
		--channel conda-forge postgresql

$(UV):
	$(PYTHON) -m venv .venvs/uv
	.venvs/uv/bin/python -m pip install --quiet uv==$(UV_VERSION)

# Compiled now, because otherwise the first import of a framework takes many seconds.
.venvs/%/.ready: requirements/%.txt | $(UV)
	@echo "Installing .venvs/$*"
	@$(UV) venv --quiet --allow-existing --no-project --python .venvs/uv/bin/python .venvs/$*
	@$(UV) pip install --quiet --no-deps --compile-bytecode --python .venvs/$* --requirements $<
	@touch $@
