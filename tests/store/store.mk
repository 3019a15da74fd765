$(BUILD)/tests/store/test_store $(BUILD)/tests/store/test_reclaim: \
	$(call objects,tests/store/blocks.c)
