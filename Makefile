# Every target makes the environment that it needs under CACHE, outside the checkout.
PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/statopt
export CARGO_TARGET_DIR ?= $(CACHE)/target

TEST := $(CACHE)/test/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

# The file's name reaches the shell as a variable, so that any character may be in it.
unexport DATA
export STATOPT_DEMO_FILE := $(value DATA)

.PHONY: demo test lint wheel bench bench-kernels bench-linear bench-training bench-composite bench-cubic \
    bench-clusters

demo: install-demo
ifeq ($(origin DATA),command line)
	@"$(CACHE)/demo/bin/python" examples/fit_svrg.py "$$STATOPT_DEMO_FILE"
else
	@"$(CACHE)/demo/bin/python" examples/fit_svrg.py
	@"$(CACHE)/demo/bin/python" examples/sasa_numpy.py
endif

test: install-test
	cargo test --quiet --lib
	"$(TEST)/stubtest" --allowlist .ci/stubtest-allowlist --mypy-config-file pyproject.toml statopt._core
	"$(TEST)/pytest" -q -n 2 --dist loadgroup

lint: environment-test
	"$(TEST)/ruff" check
	"$(TEST)/ruff" format --check
	"$(TEST)/mypy" --cache-dir "$(CACHE)/mypy"
	cargo fmt --check
	PYO3_PYTHON="$(TEST)/python" cargo clippy --quiet --all-targets --all-features -- -D warnings

wheel: environment-demo
	"$(CACHE)/demo/bin/maturin" build --release --out dist

# $(call run,ENVIRONMENT,PATTERNS) runs the benchmarks whose names match.
run = @for script in $(wildcard $(2:%=benches/bench_%.py)); do \
    $(ONE_THREAD) "$(CACHE)/$(1)/bin/python" $$script || exit; done

bench: install-demo
	$(call run,demo,variance_reduction stats)

bench-kernels:
	cargo bench

bench-linear: install-peers
	$(call run,peers,linear*)

bench-cubic: install-peers
	$(call run,peers,cubic*)

bench-composite: install-test
	$(call run,test,composite*)

bench-clusters: install-cluster
	$(call run,cluster,clusters*)

bench-training: install-training
	$(call run,training,training*)

# An environment is named after its dependency group, and is refreshed when pyproject.toml differs.
environment-%:
	@test -x "$(CACHE)/$*/bin/pip" || $(PYTHON) -m venv "$(CACHE)/$*"
	@cmp -s pyproject.toml "$(CACHE)/$*/pyproject.toml" || { \
	    echo "Installing the $* environment in $(CACHE)/$*" && \
	    "$(CACHE)/$*/bin/pip" install --quiet "pip>=25.1" && \
	    "$(CACHE)/$*/bin/pip" install --quiet --group $* && \
	    cp pyproject.toml "$(CACHE)/$*/"; }

install-%: environment-%
	env -u CONDA_PREFIX VIRTUAL_ENV="$(CACHE)/$*" "$(CACHE)/$*/bin/maturin" develop --release
