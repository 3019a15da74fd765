# What reads the times of a log.
$(BUILD)/tests/demo/delaycat/test_times $(BUILD)/fuzzers/lines: \
	$(call objects,demo/delaycat/format.c demo/delaycat/replay.c demo/delaycat/stamp.c)
