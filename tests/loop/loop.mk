# `make check-stop-ordering`: a program's ThreadSanitizer sees that delayq_loop_stop orders memory.

STOP_ORDERING := $(foreach compiler,gcc clang,$(BUILD)/stop-ordering/$(compiler)-installed \
	$(BUILD)/stop-ordering/$(compiler)-built-in)
STOP_ORDERING_CC = mkdir -p $(@D) && $* -g -fsanitize=thread -Iinclude -pthread -o $@

$(BUILD)/stop-ordering/%-installed: tests/loop/stop_ordering.c $(SHARED)
	$(call say,CC)$(STOP_ORDERING_CC) $^ -Wl,-rpath,$(abspath $(BUILD))

$(BUILD)/stop-ordering/%-built-in: tests/loop/stop_ordering.c $(wildcard lib/*.h lib/*/*.[ch])
	$(call say,CC)$(STOP_ORDERING_CC) -DDELAYQ_URING=0 $(filter %.c,$^)

.PHONY: check-stop-ordering
check-tsan: check-stop-ordering
check-stop-ordering: $(STOP_ORDERING)
	@for program in $^; do $$program || exit; done
