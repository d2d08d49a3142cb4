# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
SOURCES := pyproject.toml setup.py $(shell find csrc cmlp -name '*.[ch]' -o -name '*.py' -o -name '*.pyi' -o -name '*.pyx' -o -name '*.px[di]')

.PHONY: demo test lint docs bench clean

demo: .venv-demo/installed
	.venv-demo/bin/python examples/digits.py

test: .venv/installed
	.venv/bin/pytest -n auto

lint: .venv/installed
	PATH="$(CURDIR)/.venv/bin:$$PATH" .ci/lint

docs: .venv/installed
	.venv/bin/mkdocs build --strict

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
	rm -rf .venv* build dist site *.egg-info
