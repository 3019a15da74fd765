# The slow checks. `make check` runs them all, but for long fuzzing. .ci/run names each one too.

CHECKS := check-deep check-asan check-tsan check-sanitized check-fuzz check-coverage \
	check-mutants
FUZZ_SECONDS ?= 600
# Options for tests/mutants/run.py.
MUTANTS ?= --one-in 40 --cpp-one-in 80
.PHONY: check $(CHECKS) fuzz

# One at a time, even under -j: each keeps two cores busy.
check:
	@for target in $(CHECKS); do echo "== make $$target"; $(MAKE) $$target || exit; done

# A build of its own, in $(BUILD)/$(1).
in_build = $(MAKE) -j2 BUILD=$(BUILD)/$(1) CHECKED=all CASE_CFLAGS=-O0
SANITIZE := -O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all -fsanitize

# The programs that more effort would only repeat.
SHALLOW = $(basename $(notdir $(shell grep -LE 'effort\(\)|explore/' tests/*/test_*.c tests/*/*/test_*.c)))
check-deep:
	+DELAYQ_EFFORT=20 $(MAKE) -j2 LEAVE_OUT='$(SHALLOW)' test

check-asan:
	+$(call in_build,asan) CC=clang CFLAGS='$(SANITIZE)=address,undefined' test

# test_store has one thread, and is slow here.
check-tsan:
	+$(call in_build,tsan) CFLAGS='$(SANITIZE)=thread' SCHEDULER=0 LEAVE_OUT=test_store test

# The interleavings are left out: they are slow to count, and the other tests reach the figure alone.
check-coverage:
	@mkdir -p $(BUILD)/coverage && find $(BUILD)/coverage -name '*.gcda' -delete
	+$(call in_build,coverage) CFLAGS=-O1 LDFLAGS='--coverage -u __gcov_dump' SCHEDULER=0 \
		LIB_CFLAGS='-O0 --coverage -fprofile-update=atomic' test
	gcovr --root . --filter lib/ --exclude lib/queue/checks.c --exclude-lines-by-pattern '\s*CHECK\w*\(.*' \
		--exclude-throw-branches --branches --fail-under-branch 95 $(BUILD)/coverage/obj/lib

check-mutants:
	python3 -B tests/mutants/run.py $(BUILD)/mutants $(MUTANTS)

check-fuzz:
	+$(MAKE) fuzz FUZZ_SECONDS=15

fuzz:
	+$(call in_build,fuzz) CC=clang CFLAGS='$(SANITIZE)=address,undefined,fuzzer-no-link' \
		fuzz-calls fuzz-lines

$(BUILD)/fuzzers/calls: $(call objects,$(MODEL))
$(BUILD)/fuzzers/lines: $(call objects,demo/delaycat/parse.c)
$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o $(STATIC)
	@mkdir -p $@.corpus
	$(call say,LD)$(LINK) -fsanitize=fuzzer $(filter %.o,$^) $(STATIC) $(WRAPS) -lm -o $@

fuzz-%: $(BUILD)/fuzzers/%
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=1024 -verbosity=0 -print_final_stats=1 \
		-artifact_prefix=$<- $<.corpus
