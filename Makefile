.PHONY: demo test test-full lint bench screenshots setup
export THENWARD_BUNDLE := require
WASM := wasm32-unknown-unknown

## Build, and run the server with a small fleet.
demo: setup
	cargo build --locked --release --workspace --bins
	exec "$${CARGO_TARGET_DIR:-target}/release/thenward" demo

## Install what is missing, lint, and run every test.
test: lint
	scripts/with-postgres cargo test --locked --workspace --features thenward/lab
	npm test --prefix e2e

## The same, with the simulation on many more seeds.
test-full: test
	THENWARD_SEEDS=100000 cargo test --locked --release --package thenward-engine simulation

lint: setup
	scripts/setup-tests
	cargo fmt --all --check
	THENWARD_BUNDLE=skip cargo clippy --locked --workspace --all-targets --features thenward/lab -- -D warnings
	PATH="$$(scripts/setup-wasm):$$PATH" cargo clippy --locked --package thenward-app --features hydrate \
		--target $(WASM) --target-dir target/wasm -- -D warnings
	grep -rlE '^#!.*sh$$' .ci scripts server/src/demo | xargs shellcheck
	rubocop --lint --format quiet scripts/lab
	puppet-lint --fail-on-warnings e2e/site
	npm run lint --prefix e2e

## Print the figures of docs/performance.md.
bench: setup
	scripts/setup-tests
	cargo build --locked --release --workspace --bins
	scripts/with-postgres cargo bench --locked --workspace --bench '*'
	npm run bench --prefix e2e

## Take the README's picture again.
screenshots: setup
	scripts/setup-tests
	cargo build --locked --workspace --bins
	npm run screenshots --prefix e2e

setup:
	@scripts/setup-wasm >/dev/null
