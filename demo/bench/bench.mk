# `make bench`. The programs call delayq through its shared library, as they do its peers.

BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,cost cost-bare steady threads \
	postponed jobs takers loop server lateness handoff store idle)

$(BUILD)/obj/demo/bench/%.o: private OWN_FLAGS := -Wno-missing-prototypes
$(BUILD)/bench/%: $(BUILD)/obj/demo/bench/%.o $(BUILD)/obj/demo/bench/bench.o | $(SHARED)
	@mkdir -p $(@D)
	$(call say,LD)$(LINK) $^ -L$(BUILD) -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/..' \
		-ldelayq $(PEERS) -pthread -o $@

# A program is NAME.c and every NAME_*.c.
bench_parts = $(call objects,$(wildcard demo/bench/$(1)_*.c))
$(foreach program,$(BENCH_PROGRAMS),$(eval $(program): $(call bench_parts,$(notdir $(program)))))

# cost-bare is cost, compiled without connections.
$(BUILD)/obj/demo/bench/%-bare.o: demo/bench/%.c $(BUILD)/config | bench-peers
	@mkdir -p $(@D)
	$(call say,CC)$(COMPILE) -DBARE_TIMERS -MMD -MP -c $< -o $@
$(BUILD)/bench/cost-bare: $(patsubst %.o,%-bare.o,$(call bench_parts,cost))

$(BUILD)/bench/cost $(BUILD)/bench/cost-bare: $(BUILD)/obj/demo/bench/wheel.o
$(BUILD)/bench/threads: $(call objects,demo/many_queues/pool.c demo/bench/wheel.c) \
	$(BUILD)/obj/demo/bench/threads_asio.o
$(BUILD)/bench/cost $(BUILD)/bench/cost-bare: private PEERS := -lev -luv
# libevent first: libev exports an imitation of it under the same names.
$(BUILD)/bench/steady: private PEERS := -levent_core -lev -ldl
$(BUILD)/bench/threads: private PEERS := -levent_core -levent_pthreads -lev -lstdc++
$(BUILD)/bench/server: private PEERS := -luring
$(call bench_parts,cost) $(call bench_parts,steady) $(call bench_parts,threads): | bench-peers

$(BUILD)/obj/demo/bench/threads_asio.o: demo/bench/threads_asio.cpp demo/bench/threads.h | bench-peers
	@mkdir -p $(@D)
	$(call say,CXX)$(CXX) -std=c++17 $(filter-out %-prototypes,$(WARNINGS)) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/bench/threads-go: demo/bench/threads.go | bench-peers
	$(call say,GO)GOCACHE=$(abspath $(BUILD))/go-cache go build -o $@ $<

$(BUILD)/bench/JdkPeer.class: demo/bench/JdkPeer.java | bench-peers
	$(call say,JAVAC)javac -d $(@D) $<

$(BUILD)/bench/timers: demo/bench/timers.cpp $(CPP_HEADERS) | $(SHARED) bench-peers
	$(call say,CXX)$(call compile_cpp,17) -L$(BUILD) -Wl,-rpath,'$$ORIGIN/..' -ldelayq

.PHONY: bench bench-peers bench-programs
bench-programs: $(BENCH_PROGRAMS) $(BUILD)/bench/threads-go $(BUILD)/bench/JdkPeer.class $(BUILD)/bench/timers

bench-peers:
	@printf '#include <%s.h>\n' ev uv event2/event | $(CC) $(CPPFLAGS) -E - >/dev/null 2>&1 && \
		echo '#include <asio/version.hpp>' | $(CXX) $(CPPFLAGS) -E -x c++ - >/dev/null 2>&1 && \
		command -v javac >/dev/null && command -v go >/dev/null && command -v strace >/dev/null && \
		command -v python3 >/dev/null || { \
		echo 'The benchmark lacks a peer or a tool. On Debian or Ubuntu:'; \
		echo '  sudo apt-get install libev-dev libuv1-dev libevent-dev libasio-dev default-jdk-headless' \
			'golang-go strace python3'; exit 1; }

# ONLY names sections of report/__main__.py. BASELINE is the folder of another build.
bench: bench-programs $(DELAYCAT)
	@$(if $(BASELINE),test -e '$(BASELINE)/$(SONAME)' || \
		{ echo 'BASELINE: there is no $(SONAME) in $(BASELINE)' >&2; exit 1; })
	@BASELINE_FOLDER='$(abspath $(BASELINE))' python3 -B demo/bench/report $(BUILD)/bench $(ONLY)
