$(filter $(BUILD)/tests/queue/test_timer%,$(TESTS)): $(call objects,tests/timers/timers.c)
$(BUILD)/tests/queue/test_timer_costs: $(call objects,tests/support/faults.c)
