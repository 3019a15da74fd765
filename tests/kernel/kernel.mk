# `make check-kernel`: the tests on another kernel, under qemu. It needs an x86-64 Debian.

KERNEL ?= linux-image-cloud-amd64
CLOCK_STEPS := $(BUILD)/kernel/clock-steps-64 $(BUILD)/kernel/clock-steps-32

$(BUILD)/kernel/clock-steps-64: private STEPS_CC = $(CC)
$(BUILD)/kernel/clock-steps-32: private STEPS_CC = i686-linux-gnu-gcc

# Built as copied sources are, so that the 32-bit library has to ask for 64-bit time by itself.
$(CLOCK_STEPS): tests/kernel/clock_steps.c $(wildcard lib/*.h lib/*/*.[ch] include/*.h)
	@mkdir -p $(@D)
	$(call say,CC)$(STEPS_CC) $(WARNINGS) -static -Iinclude -DDELAYQ_URING=0 $(filter %.c,$^) \
		-pthread -o $@

# The deterministic scheduler has a kernel of its own, and is slow to emulate.
KERNEL_TESTS := $(filter-out $(BUILD)/tests/queue/test_interleavings% \
	%/test_interleavings_shutdown,$(TESTS))

.PHONY: check-kernel
check-kernel: $(KERNEL_TESTS) $(DELAYCAT) $(CLOCK_STEPS)
	@tests/kernel/boot '$(KERNEL)' $(BUILD) $(KERNEL_TESTS)
