# Every target makes the environment that it needs under CACHE, outside the checkout.
PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/statopt
export CARGO_TARGET_DIR ?= $(CACHE)/target

TEST := $(CACHE)/test/bin

.PHONY: test lint

# An environment is named after its dependency group, and is refreshed when pyproject.toml differs.
environment-%:
	@test -x "$(CACHE)/$*/bin/pip" || $(PYTHON) -m venv "$(CACHE)/$*"
	@cmp -s pyproject.toml "$(CACHE)/$*/pyproject.toml" || { \
	    "$(CACHE)/$*/bin/pip" install --quiet "pip>=25.1" && \
	    "$(CACHE)/$*/bin/pip" install --quiet --group $* && \
	    cp pyproject.toml "$(CACHE)/$*/"; }

install-%: environment-%
	VIRTUAL_ENV="$(CACHE)/$*" "$(CACHE)/$*/bin/maturin" develop --release --quiet

test: install-test
	cargo test --quiet
	"$(TEST)/pytest" -q -n 2

lint: environment-test
	"$(TEST)/ruff" check
	"$(TEST)/ruff" format --check
	"$(TEST)/mypy" --cache-dir "$(CACHE)/mypy"
	cargo fmt --check
	PYO3_PYTHON="$(TEST)/python" cargo clippy --quiet --all-targets --all-features -- -D warnings
