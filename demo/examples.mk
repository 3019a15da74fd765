# The examples in demo/, and the code in the README and the guide.

# The with_* examples: `auto` builds those whose library is present, `required` all, `none` none.
INTEGRATIONS ?= auto
PKG_CONFIG ?= pkg-config
ifeq ($(filter auto required none,$(INTEGRATIONS)),)
$(error INTEGRATIONS must be auto, required or none)
endif

EXAMPLES := $(addprefix $(BUILD)/demo/,echo_epoll worker_pool heartbeats periodic \
	$(if $(filter 0,$(URING)),,echo_uring))
WITH_EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard demo/with_*.c))
QUOTED := $(addprefix $(BUILD)/docs/,readme-1 readme-2)
GUIDE := $(patsubst docs/%.md,$(BUILD)/docs/pages/%.c,$(shell grep -lx '```c' docs/guide.md docs/guide/*.md))

package_libuv := libuv
package_libevent := libevent_core
package_glib := glib-2.0
package_sd_event := libsystemd

.PHONY: examples
examples: $(EXAMPLES) $(WITH_EXAMPLES)
test: examples $(QUOTED)
$(filter $(BUILD)/tests/demo/test_%,$(TESTS)): | examples $(QUOTED)

$(EXAMPLES): $(BUILD)/%: $(BUILD)/obj/%.o $(STATIC)
	@mkdir -p $(@D)
	$(call say,LD)$(LINK) $^ $(LIBS) -o $@

examples: $(BUILD)/demo/many_queues
$(BUILD)/tests/demo/test_many_queues: $(call objects,demo/many_queues/pool.c)
$(BUILD)/demo/many_queues: $(call objects,$(wildcard demo/many_queues/*.c)) $(STATIC)
	@mkdir -p $(@D)
	$(call say,LD)$(LINK) $^ $(LIBS) -o $@

ifneq ($(URING),0)
$(BUILD)/tests/demo/test_echo: | $(BUILD)/tests/echo_counted_ring
$(BUILD)/tests/echo_counted_ring: $(call objects,demo/echo_uring.c tests/support/counted_rings.c) $(STATIC)
	@mkdir -p $(@D)
	$(call say,LD)$(LINK) $^ $(WRAPS) $(LIBS) -o $@
endif

# The test of an example that was left out finds no program, and is skipped.
$(WITH_EXAMPLES): $(BUILD)/demo/with_%: demo/with_%.c $(STATIC)
	@mkdir -p $(@D) && rm -f $@
	$(if $(V),,@)if [ $(INTEGRATIONS) != none ] && $(PKG_CONFIG) --exists $(package_$*); then \
		echo '  CC $@'; \
		$(COMPILE) $$($(PKG_CONFIG) --cflags $(package_$*) | sed -E 's/(^| )-I/ -isystem /g') \
			$(LDFLAGS) $^ $$($(PKG_CONFIG) --libs $(package_$*)) $(LIBS) -o $@; \
	elif [ $(INTEGRATIONS) != none ]; then \
		echo '$@ needs $(package_$*), which $(PKG_CONFIG) does not find' >&2; \
		[ $(INTEGRATIONS) = auto ]; \
	fi

$(GUIDE): $(BUILD)/docs/pages/%.c: docs/%.md
	@mkdir -p $(@D) && tests/code-block c 0 $< >$@

# The header gives each page the guide's functions, and checks the types that the tests call them by.
$(GUIDE:.c=.o): %.o: %.c tests/support/guide.h $(STATIC)
	$(call say,CC)$(COMPILE) -UNDEBUG -include tests/support/guide.h -c $< -o $@

$(BUILD)/tests/demo/test_guide: $(filter-out %/troubleshooting.o,$(GUIDE:.c=.o))
$(BUILD)/tests/queue/test_diagnosis: $(BUILD)/docs/pages/guide/troubleshooting.o
$(BUILD)/tests/demo/test_interleavings_shutdown: $(filter %/guide.o %/shutdown.o,$(GUIDE:.c=.o))

$(BUILD)/docs/readme-1.c $(BUILD)/docs/readme-2.c: $(BUILD)/docs/readme-%.c: README.md
	@mkdir -p $(@D) && tests/code-block c $* $< >$@

$(QUOTED): %: %.c $(STATIC)
	$(call say,CC)$(COMPILE) -UNDEBUG -Wno-missing-prototypes $(LDFLAGS) $^ $(LIBS) -o $@
