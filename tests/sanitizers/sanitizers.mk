# `make check-sanitized`: a user's program under each compiler's sanitizers, with the library as it
# is installed, and with its sources built in.

$(TESTS): $(call objects,tests/sanitizers/options.c)

SANITIZED := $(foreach compiler,gcc clang,$(foreach tool,address leak thread,$(compiler)-$(tool)))
sanitized_cc = $(subst -, -fsanitize=,$*) -std=c11 -g1 -pthread -Iinclude

$(BUILD)/sanitized/%/user.o: tests/sanitizers/user.c $(wildcard include/*.h include/*/*.h)
	@mkdir -p $(@D)
	$(call say,CC)$(sanitized_cc) -D_GNU_SOURCE -iquote tests $(WARNINGS) -c $< -o $@

$(BUILD)/sanitized/%/static: $(BUILD)/sanitized/%/user.o $(STATIC)
	$(call say,LD)$(sanitized_cc) $^ $(LIBS) -o $@

$(BUILD)/sanitized/%/shared: $(BUILD)/sanitized/%/user.o $(SHARED)
	$(call say,LD)$(sanitized_cc) $^ -Wl,-rpath,'$$ORIGIN/../..' -o $@

$(BUILD)/sanitized/%/built-in: $(BUILD)/sanitized/%/user.o $(wildcard lib/*.h lib/*/*.[ch])
	$(call say,LD)$(sanitized_cc) -DDELAYQ_URING=$(URING) $(filter-out %.h,$^) $(LIBS) -o $@

# -fsanitize=leak changes no code, so with it the static library is as good as built in.
.PHONY: check-sanitized
check-sanitized: $(filter-out %-leak/built-in,$(foreach kind,static shared built-in, \
	$(SANITIZED:%=$(BUILD)/sanitized/%/$(kind))))
	@tests/sanitizers/run $^
