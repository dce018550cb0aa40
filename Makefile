.PHONY: demo check test test-full lint lint-format lint-rust lint-others dist bench fuzz screenshots setup
export THENWARD_BUNDLE := require
export PEERS_VENV := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/thenward/python
# Cargo cannot reach the job server that this names.
unexport MAKEFLAGS MFLAGS
WASM := wasm32-unknown-unknown
BUILT := $(abspath $(or $(CARGO_TARGET_DIR),target))
ISOLATED := $(abspath scripts/lab/puppet-lab) isolate
NODE_TREE := $(dir $(PEERS_VENV))node-tree
DIFFERENTIAL = THENWARD="$(BUILT)/debug/thenward" $(ISOLATED) "$(PEERS_VENV)/bin/python" -m differential
CARGO_TEST := scripts/with-postgres cargo test --locked --workspace --features thenward/lab
CLIPPY := THENWARD_BUNDLE=skip cargo clippy --locked --workspace --all-targets
# Each keeps Puppet Servers, or hundreds of agents, busy for minutes.
SLOW := machines::stack automation::haproxy ca::puppet_server servers::stock_agent servers::storm::five_hundred \
	two_hundred_kills two_roles_that_keep puppet_server::a_load_balancer run_now::published changes::shipping

## Build, and run the server with a small fleet.
demo: setup
	cargo build --locked --profile demo --package thenward --package thenward-agent
	exec "$(BUILT)/demo/thenward" demo

## Lint the Rust code, and run the unit and in-process tests. This needs nothing but Rust.
check: lint-format
	$(CLIPPY) -- -D warnings
	cargo test --locked --workspace --exclude thenward --lib --tests

## Install what is missing, lint, and run all but the slowest tests.
test: lint
	$(CARGO_TEST) -- --test-threads $$((2 * $$(nproc))) $(addprefix --skip ,$(SLOW))
	npm test --prefix e2e

## The same; the slowest tests; days of an operator's work; Schemathesis; real PuppetDB's answers beside ours; many more seeds; the packages.
test-full: test
	scripts/setup-tests --full
	$(CARGO_TEST) --test it -- --test-threads 1 $(SLOW)
	npm run days --prefix e2e
	THENWARD="$(BUILT)/debug/thenward" $(ISOLATED) scripts/check-api
	cd scripts/lab && $(DIFFERENTIAL)
	scripts/lab/node-tree "$(NODE_TREE)"
	cd scripts/lab && PEERS_TREE="$(NODE_TREE)/base" $(DIFFERENTIAL)
	THENWARD_SEEDS=100000 cargo test --locked --release --package thenward-engine simulation
	THENWARD_DRIVER_SEEDS=300 $(CARGO_TEST) --test in_process simulation
	promtool check rules packaging/prometheus-alerts.yml
	packaging/build
	packaging/test
	scripts/lab/site first-hour "$(BUILT)/dist"
	scripts/lab/site upgrade "$(BUILT)/dist" "$$(scripts/lab/released-packages)"

# Side by side, since installing mostly waits for the network.
lint:
	$(MAKE) --jobs 2 lint-rust lint-others

# rustfmt silently leaves a statement alone if one of its lines is too long. It cannot format `html!` or `view!` at all.
lint-format:
	cargo fmt --all --check
	! LC_ALL=C.UTF-8 grep -rnE --include='*.rs' '^.{121}' app areas crates editor server

# The second run shows that a plain `cargo test` compiles.
lint-rust: setup lint-format
	$(CLIPPY) --features thenward/lab -- -D warnings
	$(CLIPPY) -- -D warnings
	PATH="$$(scripts/setup-target $(WASM)):$$PATH" RUSTFLAGS='--cfg erase_components' cargo clippy --locked --package thenward-editor \
		--target $(WASM) --target-dir target/wasm -- -D warnings

lint-others:
	scripts/setup-tests
	grep -rlE '^#!.*sh$$' .ci packaging scripts server crates | xargs shellcheck
	rubocop --lint --format quiet scripts/lab
	cd scripts/lab && "$(PEERS_VENV)/bin/ruff" check . && "$(PEERS_VENV)/bin/mypy"
	puppet-lint --fail-on-warnings puppet e2e/site server/tests/fixtures/stack
	npm run lint --prefix e2e

## Leave Debian packages, RPMs and tarballs in target/dist.
dist: setup
	packaging/build

## Print the figures of docs/how-it-works/performance.md.
bench: setup
	scripts/setup-tests --full
	cargo build --locked --release --workspace --bins --bench '*'
	scripts/bench

## Run libFuzzer on each of our parsers for a minute.
fuzz:
	scripts/fuzz

## Take the README's picture again.
screenshots: setup
	scripts/setup-tests
	cargo build --locked --workspace --bins
	npm run screenshots --prefix e2e

setup:
	@scripts/setup-target $(WASM) >/dev/null
