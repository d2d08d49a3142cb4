# Checks under sanitizers, emulators and the fuzzer. docs/reliability.md says what each one covers.
# From the root: make -C tests/c -j2 quick

ROOT := ../..
BUILD := $(ROOT)/build/checks
PYTHON ?= $(abspath $(ROOT))/.venv/bin/python
LAUNCHER ?= # a compiler cache, such as ccache
FUZZ_SECONDS ?= 600
FUZZ_LIMIT = -max_total_time=$(FUZZ_SECONDS)
STEPS ?= 100000000

LIBRARY := $(patsubst $(ROOT)/%.c,%.o,$(wildcard $(ROOT)/csrc/*/*.c))
SUPPORT := tests/c/support.o tests/c/scenarios.o tests/c/reference.o
SUITES := $(patsubst %.c,tests/c/%.o,main.c $(wildcard test_*.c))
CFLAGS := -std=c11 -g1 -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra -pthread \
	-DCMLP_ALWAYS_SHARE -DCMLP_NOTE_PATHS
# Instrumented kernels compile several times faster for size, and not forced inline.
ASAN := -Os -Dalways_inline= -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
TSAN := -Os -Dalways_inline= -fsanitize=thread
WITHOUT_AVX := qemu-x86_64 -cpu Nehalem

# Each build is a compiler with its flags, and what runs its programs.
BUILDS := native scalar aarch64 asan-gcc asan-clang tsan-gcc tsan-clang
compile.native := gcc -O2
compile.scalar := gcc -O2 -DCMLP_SCALAR
compile.aarch64 := aarch64-linux-gnu-gcc -O3 -static
compile.asan-gcc := gcc $(ASAN)
compile.asan-clang := clang $(ASAN) -Wno-pass-failed
compile.tsan-gcc := gcc $(TSAN)
compile.tsan-clang := clang $(TSAN) -Wno-pass-failed
link.asan-clang := -fsanitize=fuzzer-no-link
run.aarch64 := qemu-aarch64
suites.aarch64 = $(EMULATED_SUITES)
suites.tsan-gcc := threads team
suites.tsan-clang := threads team

.PHONY: quick long $(BUILDS) no-avx silent realtime fuzz endurance python-asan python-no-avx latency
.SECONDARY:

quick: FUZZ_LIMIT = -seed=1 -runs=100000 # so that a failure can be repeated
quick: EMULATED_SUITES = maths saving paths
quick: asan-clang tsan-clang native scalar aarch64 no-avx silent realtime fuzz

long: $(BUILDS) no-avx silent realtime python-asan python-no-avx fuzz
	$(MAKE) -j1 endurance latency

%/test_saving.o %/fuzz_load.o: DEFINES = -DFIXTURES='"$(abspath ../fixtures)"'
# The fuzzer follows the code that decides on a file's fields. Following the rest is slow.
PARSER := format/format format/old_versions format/sections setup/settings setup/described \
	setup/shapes setup/storage matrix/saving optimizers/optimizer scaling/scaler engine/replay
$(PARSER:%=$(BUILD)/asan-clang/csrc/%.o): DEFINES = -fsanitize=fuzzer-no-link

define build_rules
$(BUILD)/$1/%.o: $(ROOT)/%.c Makefile
	@mkdir -p $$(@D)
	$(LAUNCHER) $(compile.$1) $(CFLAGS) -I$(ROOT)/csrc $$(DEFINES) -MMD -MP -c $$< -o $$@

$(BUILD)/$1/run-tests: $(addprefix $(BUILD)/$1/,$(LIBRARY) $(SUPPORT) $(SUITES))
	$(compile.$1) $(link.$1) -pthread $$^ -lm -o $$@

$1: $(BUILD)/$1/run-tests
	$(run.$1) $$< $$(suites.$1)
endef
$(foreach build,$(BUILDS),$(eval $(call build_rules,$(build))))
-include $(wildcard $(foreach build,$(BUILDS),$(BUILD)/$(build)/*/*.d $(BUILD)/$(build)/*/*/*.d))

include two_files.mk

no-avx: $(BUILD)/native/run-tests
	$(WITHOUT_AVX) $< $(EMULATED_SUITES)

# The library cannot print or exit if it imports nothing that does.
silent: $(addprefix $(BUILD)/native/,$(LIBRARY))
	nm --undefined-only --just-symbols $^ > $(BUILD)/imports.txt
	! grep -xE '_*(v?[fd]?printf|f?puts|f?putc|putchar|perror|stdout|stderr|(quick_)?[eE]xit|abort|assert_fail|raise)(_chk)?' $(BUILD)/imports.txt

$(BUILD)/fuzz: $(addprefix $(BUILD)/asan-clang/,$(LIBRARY) $(SUPPORT) tests/c/fuzz_load.o)
	$(compile.asan-clang) -fsanitize=fuzzer $^ -lm -o $@

fuzz: $(BUILD)/fuzz
	mkdir -p $(BUILD)/corpus
	cd $(BUILD) && ./fuzz $(FUZZ_LIMIT) -max_len=8192 -timeout=20 corpus 2> fuzz.log \
		|| { tail -n 60 fuzz.log; false; }
	grep -E 'DONE|^Done' $(BUILD)/fuzz.log

# The example's threads share networks with no lock.
realtime: $(addprefix $(BUILD)/tsan-clang/,$(LIBRARY) $(SUPPORT) examples/c/realtime.o)
	$(compile.tsan-clang) -pthread $^ -lm -o $(BUILD)/realtime
	$(BUILD)/realtime

$(BUILD)/endurance: $(addprefix $(BUILD)/native/,$(LIBRARY) $(SUPPORT) tests/c/endurance.o)
	$(compile.native) -pthread $^ -lm -o $@

endurance: $(BUILD)/endurance
	$< $(STEPS)

# The targets below need a PYTHON with cmlp and its test extras. PYTEST_ARGS picks the tests.
# test_embedding.py only builds C programs, which neither target would reach.
PYTEST = -P -m pytest -q --ignore tests/test_embedding.py $(PYTEST_ARGS)
SANITIZED := $(abspath $(BUILD))/python

# Python itself is not instrumented, so the runtime is preloaded, and its leaks are not ours.
python-asan:
	cd $(ROOT) && CC="$(LAUNCHER) gcc" CFLAGS="$(ASAN)" LDFLAGS="$(ASAN)" $(PYTHON) setup.py --quiet \
		build --build-base $(SANITIZED) --build-lib $(SANITIZED)/lib
	cd $(ROOT) && PYTHONPATH=$(SANITIZED)/lib PYTHONMALLOC=malloc \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(PYTHON) $(PYTEST) --capture=sys

# NumPy's BLAS would crash if the environment pinned it to a later CPU.
python-no-avx:
	cd $(ROOT) && OPENBLAS_CORETYPE=Nehalem $(WITHOUT_AVX) $(PYTHON) $(PYTEST)

latency:
	cd $(ROOT)/tests && $(PYTHON) -m trust.latency
