# GNU make. Everything that it builds goes to $(BUILD).

VERSION := $(shell sed -nE 's/^.define DELAYQ_VERSION_(MAJOR|MINOR|PATCH) //p' include/delayq.h | \
	paste -sd . -)
SONAME := libdelayq.so.$(firstword $(subst ., ,$(VERSION)))

MAKEFLAGS += --no-print-directory
BUILD ?= build
URING ?= 1
CFLAGS ?= -O2 -g

ifneq ($(filter-out 0 1,$(URING))$(words $(URING)),1)
$(error URING must be 0 or 1)
endif

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wundef -Wvla $(if $(WERROR),-Werror)
# The tests and demos get the library's feature macros too, and so its time_t. Only the static
# library hides its names.
PLATFORM := -include lib/platform.h
DEFINES := -DDELAYQ_URING=$(URING) -DDELAYQ_EXPORT
LIBS := $(if $(filter 0,$(URING)),,-luring) -pthread
COMPILE = $(CC) -std=c11 -pthread -Iinclude $(PLATFORM) $(DEFINES) $(WARNINGS) $(OWN_FLAGS) \
	$(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(CFLAGS) $(LDFLAGS)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
LIB_OBJECTS := $(call objects,$(wildcard lib/*/*.c))
SHARED_OBJECTS := $(call objects,$(addprefix shared/,$(wildcard lib/*/*.c)))
STATIC := $(BUILD)/libdelayq.a
SHARED := $(BUILD)/libdelayq.so
DELAYCAT := $(BUILD)/delaycat

.PHONY: all deps demo clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: $(STATIC) $(SHARED) $(DELAYCAT)

deps:
	@CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' URING='$(URING)' .ci/deps

# Every object depends on this. It changes with URING, and under -j it waits for `deps`.
$(BUILD)/config: FORCE | $(filter deps,$(MAKECMDGOALS))
	@mkdir -p $(@D)
	@echo '$(VERSION) $(URING)' | cmp -s - $@ || echo '$(VERSION) $(URING)' >$@

compile_object = $(call say,CC)mkdir -p $(@D) && $(COMPILE) -MMD -MP -c $< -o $@
$(BUILD)/obj/%.o: %.c $(BUILD)/config
	$(compile_object)
$(BUILD)/obj/shared/%.o: %.c $(BUILD)/config
	$(compile_object)

# `make V=1` shows whole commands.
say = $(if $(V),,@echo '  $(1) $@';)

LIB_FLAGS := -fPIC -fno-plt -fexceptions
$(LIB_OBJECTS) $(SHARED_OBJECTS): private PLATFORM :=
$(LIB_OBJECTS): private OWN_FLAGS := $(LIB_FLAGS) -UDELAYQ_EXPORT
$(SHARED_OBJECTS): private OWN_FLAGS := $(LIB_FLAGS) -fno-semantic-interposition

$(STATIC): $(LIB_OBJECTS)
	@rm -f $@
	$(call say,AR)$(AR) rcs $@ $^

$(SHARED).$(VERSION): $(SHARED_OBJECTS) lib/package/delayq.map
	$(call say,LD)$(LINK) -shared -Wl,-soname,$(SONAME),--version-script=lib/package/delayq.map \
		$(SHARED_OBJECTS) $(LIBS) -o $@

$(SHARED): $(SHARED).$(VERSION)
	@ln -sf $(<F) $(BUILD)/$(SONAME)
	@ln -sf $(SONAME) $@

$(DELAYCAT): $(call objects,$(wildcard demo/delaycat/*.c)) $(STATIC)
	$(call say,LD)$(LINK) $^ $(LIBS) -lm -o $@

demo: $(DELAYCAT)
	@demo/tour.sh $(DELAYCAT)

clean:
	rm -rf $(BUILD)

include lib/package/package.mk docs/man.mk
include tests/tests.mk tests/check.mk demo/examples.mk demo/bench/bench.mk
-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d $(BUILD)/obj/*/*/*/*.d)
