# Every target makes the environment that it needs under CACHE, outside the checkout.
PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/statopt
export CARGO_TARGET_DIR ?= $(CACHE)/target

TEST := $(CACHE)/test/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

# The file's name reaches the shell as a variable, so that any character may be in it.
unexport DATA
export STATOPT_DEMO_FILE := $(value DATA)

WHEEL := $(CACHE)/wheel/bin
# zig links against glibc 2.17, whatever this machine has.
MANYLINUX := $(if $(filter Linux,$(shell uname -s)),--zig --compatibility manylinux2014)

.PHONY: demo test lint docs figures wheel check-wheel check-lowest check-valgrind bench \
    bench-kernels bench-linear bench-training bench-composite bench-cubic bench-clusters \
    bench-stress bench-wheel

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

docs: environment-docs
	PATH="$(CACHE)/docs/bin:$$PATH" mkdocs build --strict

# The wheel is built from the source distribution, which proves that complete. Its files have
# fixed dates, so cargo would take an earlier build for current.
wheel: environment-wheel
	rm -rf dist/statopt_rs-* "$(CACHE)/target-wheel"
	PATH="$(WHEEL):$$PATH" maturin build --release --locked --sdist $(MANYLINUX) --out dist \
	    --target-dir "$(CACHE)/target-wheel"
	$(if $(MANYLINUX),"$(WHEEL)/auditwheel" show dist/*.whl)

# These two use the wheel that is in dist. PYTHON picks the interpreter to try it on.
check-wheel:
	$(PYTHON) .ci/check_wheel.py dist bare sklearn plot dask torch

check-lowest:
	$(PYTHON) .ci/check_wheel.py dist lowest

# CPython and the loader have reports of their own, so only one that names the extension fails.
check-valgrind: install-test
	PYTHONMALLOC=malloc PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 valgrind -q --log-file="$(CACHE)/valgrind.log" \
	    "$(TEST)/python" -m pytest -q --noconftest tests/stress/test_unsafe.py
	! grep -B12 _core.abi3 "$(CACHE)/valgrind.log"

# $(call run,ENVIRONMENT,PATTERNS) runs the benchmarks whose names match.
run = @for script in $(wildcard $(2:%=benches/bench_%.py)); do \
    $(ONE_THREAD) "$(CACHE)/$(1)/bin/python" $$script || exit; done

figures: install-figures
	$(call run,figures,*_figures)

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

bench-stress: install-demo
	$(call run,demo,stress)

bench-wheel: wheel environment-demo
	rm -rf build/native
	RUSTFLAGS="-C target-cpu=native" "$(WHEEL)/maturin" build --release --locked \
	    --target-dir "$(CACHE)/target-native" --out build/native
	$(ONE_THREAD) "$(CACHE)/demo/bin/python" benches/bench_wheel.py dist/*.whl build/native/*.whl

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
