# `make bench`. The programs call delayq through its shared library, as they do its peers.

BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,cost steady takers loop server lateness handoff store idle)

$(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o $(BUILD)/obj/tests/bench/bench.o | $(SHARED)
	@mkdir -p $(@D)
	$(call say,LD)$(LINK) $^ -L$(BUILD) -Wl,-rpath,'$$ORIGIN/..' -ldelayq $(PEERS) -pthread -o $@

# A program is NAME.c and every NAME_*.c.
bench_parts = $(call objects,$(wildcard tests/bench/$(1)_*.c))
$(foreach program,$(BENCH_PROGRAMS),$(eval $(program): $(call bench_parts,$(notdir $(program)))))

$(BUILD)/bench/cost: $(BUILD)/obj/tests/bench/wheel.o
# libevent first: libev exports an imitation of it under the same names.
$(BUILD)/bench/cost: private PEERS := -levent_core -lev -luv
$(BUILD)/bench/steady: private PEERS := -levent_core -lev -ldl
$(BUILD)/bench/server: private PEERS := -luring
$(call bench_parts,cost) $(call bench_parts,steady): | bench-peers

.PHONY: bench bench-peers bench-programs
bench-programs: $(BENCH_PROGRAMS)

bench-peers:
	@printf '#include <%s.h>\n' ev uv event2/event | $(CC) $(CPPFLAGS) -E - >/dev/null 2>&1 && \
		command -v java >/dev/null && command -v strace >/dev/null && \
		command -v python3 >/dev/null || { \
		echo 'The benchmark lacks a peer or a tool. On Debian or Ubuntu:'; \
		echo '  sudo apt-get install libev-dev libuv1-dev libevent-dev default-jdk-headless' \
			'strace python3'; exit 1; }

# ONLY names some of: server steady cost guards lateness handoff load store.
bench: $(BENCH_PROGRAMS) $(DELAYCAT)
	@python3 tests/bench/report $(BUILD)/bench $(ONLY)
