# The cmocka suite: each test_NAME.c is a program, in folders that mirror lib/ and demo/.
# EMULATOR runs foreign ones.

TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/*/test_*.c tests/*/*/test_*.c))
# The names of programs not to run.
LEAVE_OUT ?=
# 0 leaves out the deterministic scheduler, which needs glibc and cannot run under TSan.
SCHEDULER ?= 1
TESTS := $(filter-out $(if $(filter 0,$(SCHEDULER)),$(BUILD)/tests/queue/test_interleavings_% \
	%/test_interleavings_shutdown) $(addprefix %/,$(LEAVE_OUT)),$(TESTS))

# What has the library's internal assertions: `tests`, a copy of it that only the tests link; `all`,
# the library itself, in a BUILD that is only for checking; or `none`.
CHECKED ?= tests
TESTED := $(STATIC)
ifeq ($(CHECKED),tests)
TESTED := $(BUILD)/checked/libdelayq.a
$(BUILD)/obj/tests/%.o: private DEFINES += -DDQ_CHECKED
$(TESTED): $(BUILD)/config FORCE
	@$(MAKE) $(if $(V),,-s) BUILD=$(@D) CHECKED=all $@
else ifeq ($(CHECKED),all)
DEFINES += -DDQ_CHECKED
else ifneq ($(CHECKED),none)
$(error CHECKED must be tests, all or none)
endif

SUPPORT := $(call objects,tests/support/check.c tests/support/process.c)
MODEL := $(wildcard tests/model/*.c) tests/support/virtual.c

# Each __wrap_NAME that a program's objects define takes the place of NAME in all of them.
WRAPS = $$(nm $(filter %.o,$^) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p')

# The C library's headers may give a function another symbol, as __clock_gettime64 on 32-bit. This
# header renames each __wrap_NAME and __real_NAME to match.
WRAP_NAMES := $(BUILD)/wrap_names.h
$(WRAP_NAMES): $(BUILD)/config lib/platform.h
	@printf '#include <%s.h>\n' fcntl poll pthread sched semaphore signal time unistd sys/epoll \
		sys/ioctl sys/mman sys/prctl sys/resource sys/socket sys/stat sys/timerfd | \
		$(COMPILE) -E -P -x c - | tr '\n;' ' \n' | \
		sed -nE 's/^[^(]*\b(\w+) *\(.*__asm__ *\("" "(\w+)"\).*/#define @\1 @\2/p' | \
		sed 'h; s/@/__wrap_/g; p; g; s/@/__real_/g' >$@

$(call objects,$(wildcard tests/*/*.c tests/*/*/*.c)): | $(WRAP_NAMES)
$(BUILD)/obj/tests/%.o: private OWN_FLAGS := -iquote lib -iquote demo -iquote tests \
	-include $(WRAP_NAMES) -DBUILD_DIR='"$(BUILD)"' -DDELAYQ_VERSION='"$(VERSION)"' \
	-DSCHEDULER=$(SCHEDULER) -Wno-missing-prototypes

# Added to CFLAGS for each test_NAME.c, and for the library. The former take far longer to optimise
# than to run, unlike the scheduler and the model beneath them.
$(TESTS:$(BUILD)/%=$(BUILD)/obj/%.o): private override CFLAGS += $(CASE_CFLAGS)
$(LIB_OBJECTS): private override CFLAGS += $(LIB_CFLAGS)

$(TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(SUPPORT) $(TESTED)
	@mkdir -p $(@D)
	$(call say,LD)$(LINK) $(filter %.o,$^) $(TESTED) $(WRAPS) -lcmocka $(LIBS) -lm -o $@

include $(wildcard tests/*/*.mk)

.PHONY: test
test: $(TESTS) $(DELAYCAT)
	@EMULATOR='$(EMULATOR)' tests/run $(TESTS)

$(BUILD)/tests/demo/delaycat/test_parse: $(call objects,demo/delaycat/parse.c)
$(BUILD)/tests/demo/delaycat/test_lateness: $(call objects,demo/delaycat/lateness.c)
$(BUILD)/tests/store/test_model: $(call objects,$(MODEL))
$(BUILD)/tests/queue/test_thrift: $(call objects,tests/support/virtual.c)
$(BUILD)/tests/loop/test_lifetime: $(call objects,tests/support/faults.c)
$(BUILD)/tests/store/test_memory: $(call objects,tests/support/faults.c)
ifeq ($(SCHEDULER),1)
$(filter $(BUILD)/tests/queue/test_interleavings% %/test_interleavings_shutdown,$(TESTS)): \
	$(call objects,$(wildcard tests/explore/*.c) tests/support/virtual.c)
endif

# The name and number of each system call that the target has.
$(BUILD)/system_calls.c: $(BUILD)/config
	@{ echo '#include "support/system_calls.h"' && echo 'const struct system_call system_calls[] = {' && \
		$(COMPILE) -E -dM -x c tests/support/system_calls.h | \
		sed -nE 's/^.define __NR_([a-z0-9_]+) .*/{"\1", __NR_\1},/p' && echo '{0}};'; } >$@
$(BUILD)/system_calls.o: $(BUILD)/system_calls.c tests/support/system_calls.h
	$(call say,CC)$(COMPILE) -iquote tests -c $< -o $@
$(BUILD)/tests/loop/test_system_calls: $(BUILD)/system_calls.o

# In the stress test, each exported function is a macro that notes the call: see stress/exports.c.
STRESS := $(call objects,$(wildcard tests/stress/*.c))
$(BUILD)/noted_calls.h: lib/package/delayq.map $(BUILD)/config
	@awk -F '[ ;]+' 'BEGIN { print "#include <delayq/loop.h>\n#include <delayq/private.h>"; \
		print "void note_call(int line);" } \
		$$2 ~ /^delayq_/ { printf "#define %s(...) (note_call(%d), %s(__VA_ARGS__))\n", $$2, NR, $$2 }' \
		$< >$@
$(STRESS): $(BUILD)/noted_calls.h
$(STRESS): private override CPPFLAGS += -include $(BUILD)/noted_calls.h
$(BUILD)/tests/queue/test_stress: $(STRESS)
$(BUILD)/tests/queue/test_faults $(BUILD)/tests/loop/test_faults: $(call objects,tests/support/faults.c)
$(BUILD)/tests/store/test_store $(BUILD)/tests/store/test_reclaim: \
	$(call objects,tests/model/audit.c)
