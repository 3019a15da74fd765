# The cmocka suite: each tests/test_NAME.c is a program. EMULATOR runs foreign ones.

TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/test_*.c))
# 0 leaves out the deterministic scheduler, which needs glibc and cannot run under TSan.
SCHEDULER ?= 1
SUPPORT := $(call objects,tests/support/check.c tests/support/process.c)
MODEL := $(wildcard tests/model/*.c) tests/support/virtual.c

# Each __wrap_NAME that a program's objects define takes the place of NAME in all of them.
WRAPS = $$(nm $(filter %.o,$^) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p')

$(BUILD)/obj/tests/%.o: private OWN_FLAGS := -iquote lib -iquote demo -iquote tests \
	-DBUILD_DIR='"$(BUILD)"' -DSCHEDULER=$(SCHEDULER) -Wno-missing-prototypes

$(BUILD)/tests/test_%: $(BUILD)/obj/tests/test_%.o $(SUPPORT) $(STATIC)
	@mkdir -p $(@D)
	$(call say,LD)$(LINK) $(filter %.o,$^) $(STATIC) $(WRAPS) -lcmocka $(LIBS) -lm -o $@

.PHONY: test
test: $(TESTS) $(DELAYCAT)
	@EMULATOR='$(EMULATOR)' tests/run $(TESTS)

$(BUILD)/tests/test_parse: $(call objects,demo/delaycat/parse.c)
$(BUILD)/tests/test_delaycat_lateness: $(call objects,demo/delaycat/lateness.c)
$(BUILD)/tests/test_model: $(call objects,$(MODEL))
ifeq ($(SCHEDULER),1)
$(BUILD)/tests/test_interleavings: $(call objects,$(wildcard tests/explore/*.c) tests/support/virtual.c)
endif
$(BUILD)/tests/test_faults: $(call objects,tests/support/faults.c)
