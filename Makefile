# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
PYTHONS ?= python3.11 python3.12 python3.13
FOLDER ?= build/c-library
SOURCES := pyproject.toml setup.py \
	$(shell find csrc cmlp -type f ! -name '*.pyc' ! -name '*.so')

.PHONY: demo test lint docs checks long-checks python-aarch64 c-library wheels bench clean

demo: .venv-demo/installed
	.venv-demo/bin/python examples/digits.py

test: .venv/installed
	.venv/bin/pytest -n auto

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

wheels:
	.ci/wheels $(PYTHONS)

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks $(SECTIONS)

.venv-demo/installed: EXTRAS = sklearn
.venv/installed: EXTRAS = test,lint,docs
.venv-bench/installed: EXTRAS = bench

%/installed: $(SOURCES)
	test -d $* || $(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet '.[$(EXTRAS)]'
	touch $@

clean:
	rm -rf .venv* build dist site wheelhouse *.egg-info
