# The search of timers links its own build of each file that takes part in a postponement, in which
# every atomic operation is a point of choice. These objects hide the library's.

PREEMPTED := $(patsubst lib/queue/%.c,$(BUILD)/obj/tests/explore/queue/%.o,\
	$(shell grep -lE 'timer_(state|run)\.h|postponing' lib/queue/*.c))

$(PREEMPTED): $(BUILD)/obj/tests/explore/%.o: lib/%.c $(BUILD)/config | $(WRAP_NAMES)
	$(compile_object) -fexceptions -include tests/explore/timers/atomics.h

$(BUILD)/tests/queue/test_interleavings_timers: $(PREEMPTED) \
	$(call objects,$(wildcard tests/explore/timers/*.c))
