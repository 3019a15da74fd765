# `make check-debug`: the probes and the gdb command. It needs gdb, Python and <sys/sdt.h>.

DEBUGGED := $(BUILD)/debug/probed $(BUILD)/debug/stuck

# With the shared library, as it is installed.
$(DEBUGGED): $(BUILD)/debug/%: $(BUILD)/obj/tests/debug/%.o $(SHARED)
	@mkdir -p $(@D)
	$(call say,LD)$(LINK) $< $(SHARED) -Wl,-rpath,'$$ORIGIN/..' -Wl,-z,now -pthread -o $@

$(BUILD)/debug/stuck-static: $(BUILD)/obj/tests/debug/stuck.o $(STATIC)
	@mkdir -p $(@D)
	$(call say,LD)$(LINK) $^ $(LIBS) -o $@

$(BUILD)/debug/wrapped: tests/debug/wrapped.cpp $(wildcard include/delayq/*.hpp) $(STATIC)
	@mkdir -p $(@D)
	$(call say,CXX)$(CXX) -std=c++17 -g -Iinclude $< $(STATIC) $(LIBS) -o $@

.PHONY: check-debug
check-debug: $(DEBUGGED) $(BUILD)/debug/stuck-static $(BUILD)/debug/wrapped
	BUILD=$(BUILD) python3 -B -m unittest discover -s tests/debug
