# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
PYTHONS ?= python3.11 python3.12 python3.13
FOLDER ?= build/c-library
SOURCES := pyproject.toml setup.py \
	$(shell find csrc cmlp -type f ! -name '*.pyc' ! -name '*.so')
WHEEL := build/wheel/cmlp-*.whl

.PHONY: demo test test-wheel lint docs checks long-checks python-aarch64 c-library wheel wheels \
	bench clean

demo: .venv-demo/installed
	.venv-demo/bin/python examples/digits.py

test: .venv/installed
	.venv/bin/pytest -n auto

test-wheel: wheel
	$(PYTHON) .ci/check_wheel.py $(WHEEL)
	$(PYTHON) .ci/try_wheel.py $(WHEEL)

lint: .venv/installed
	PATH="$(CURDIR)/.venv/bin:$$PATH" .ci/lint

docs: .venv/installed
	.venv/bin/mkdocs build --strict

# Sanitizers, other CPUs and fuzzing: see docs/reliability.md.
checks:
	$(MAKE) -C tests/c -j2 quick

long-checks: .venv/installed
	$(MAKE) -C tests/c -j2 long
	$(MAKE) python-aarch64

python-aarch64: .venv/installed
	.ci/aarch64 $(PYTEST_ARGS)

# The C library as two files, cmlp.c and cmlp.h.
c-library:
	python3 -I cmlp/_amalgamate.py csrc $(FOLDER)

wheel: build/wheel/built

wheels:
	.ci/wheels $(PYTHONS)

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks $(SECTIONS)

.venv-demo/installed: EXTRAS = sklearn
.venv/installed: EXTRAS = test,lint,docs
.venv-bench/installed: EXTRAS = bench

# The package is compiled once, and every environment installs that wheel.
build/wheel/built: $(SOURCES)
	rm -rf $(@D)
	$(PYTHON) -m venv $(@D)/venv
	$(@D)/venv/bin/python -m pip wheel --quiet --no-deps --wheel-dir $(@D) .
	touch $@

# pip would keep an older build that has the same version.
%/installed: build/wheel/built
	test -d $* || $(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --no-deps --force-reinstall $(WHEEL)
	$*/bin/python -m pip install --quiet "$$(echo $(WHEEL))[$(EXTRAS)]"
	touch $@

clean:
	rm -rf .venv* build dist site wheelhouse *.egg-info
