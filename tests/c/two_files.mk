# The C tests against the generated cmlp.c, built as a user would: in the compiler's default mode.
.PHONY: two-files-gcc two-files-clang
quick: two-files-gcc
long: two-files-gcc two-files-clang

TWO_FILES := $(BUILD)/two-files

$(TWO_FILES)/cmlp.c: $(shell find $(ROOT)/csrc -name '*.[ch]') $(ROOT)/cmlp/_amalgamate.py
	$(MAKE) -C $(ROOT) c-library FOLDER=$(abspath $(@D))

$(TWO_FILES)/%.o: $(TWO_FILES)/cmlp.c
	$(LAUNCHER) $* -O2 -Wall -Wextra -Wpedantic -Werror -DCMLP_ALWAYS_SHARE -DCMLP_NOTE_PATHS \
		-c $< -o $@

$(TWO_FILES)/run-tests-%: $(TWO_FILES)/%.o $(addprefix $(BUILD)/native/,$(SUPPORT) $(SUITES))
	$* $^ -lm -o $@

two-files-gcc two-files-clang: two-files-%: $(TWO_FILES)/run-tests-%
	$<
