# Installing, the tarball, and the check against the last release.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man

HEADERS := $(patsubst include/%,%,$(wildcard include/*.h* include/delayq/*.h*))
SCRIPTS := $(notdir $(wildcard lib/package/*.py))

.PHONY: absolute-paths install uninstall dist distcheck check-abi

# A path as one word for the shell; the same under DESTDIR; and for sed to write into a template.
quote = '$(subst ','\'',$(1))'
staged = $(call quote,$(DESTDIR)$(1))
escape = sed 's/[ "'\''\#&|\]/\\\\\\&/g'
escaped = $$(printf %s $(call quote,$(1)) | $(escape))

# Installs lib/package/$(1).in as $(1) in the folder $(2) of LIBDIR. install.cmake does the same.
fill_in = sed $(foreach path,PREFIX LIBDIR INCLUDEDIR,-e "s|@$(path)@|$(call escaped,$($(path)))|") \
	-e 's|@VERSION@|$(VERSION)|; s|@SONAME@|$(SONAME)|' \
	-e 's|@LIBS@|$(strip $(LIBS))|; s|@PUBLIC_LIBS@|-pthread|' \
	-e "s|@LIB_TO_INCLUDE@|$$(realpath -m --relative-to=$(call quote,$(LIBDIR)) \
		$(call quote,$(INCLUDEDIR)) | $(escape))|" \
	lib/package/$(1).in | install -Dm644 /dev/stdin $(call staged,$(LIBDIR)/$(2)/$(1))

# The pkg-config file records these, for use from any folder.
absolute-paths:
	@for path in $(call quote,$(LIBDIR)) $(call quote,$(INCLUDEDIR)); do case $$path in /*) ;; *) \
		echo "Cannot install to $$path: use an absolute path" >&2; exit 1; esac; done

install-man: absolute-paths
install: absolute-paths all
	for header in $(HEADERS); do \
		install -Dm644 include/$$header $(call staged,$(INCLUDEDIR))/$$header || exit; done
	for script in $(SCRIPTS); do \
		install -Dm644 lib/package/$$script $(call staged,$(DATADIR)/delayq)/$$script || exit; done
	install -Dm644 $(STATIC) $(call staged,$(LIBDIR)/libdelayq.a)
	install -Dm755 $(SHARED).$(VERSION) $(call staged,$(LIBDIR)/libdelayq.so.$(VERSION))
	ln -sf libdelayq.so.$(VERSION) $(call staged,$(LIBDIR)/$(SONAME))
	ln -sf $(SONAME) $(call staged,$(LIBDIR)/libdelayq.so)
	install -Dm755 $(DELAYCAT) $(call staged,$(BINDIR)/delaycat)
	@$(call fill_in,delayq.pc,pkgconfig)
	@$(call fill_in,delayq-config.cmake,cmake/delayq)
	@$(call fill_in,delayq-config-version.cmake,cmake/delayq)

uninstall:
	rm -f $(call staged,$(BINDIR)/delaycat) \
		$(foreach file,$(HEADERS),$(call staged,$(INCLUDEDIR)/$(file))) \
		$(foreach file,$(SCRIPTS),$(call staged,$(DATADIR)/delayq/$(file))) \
		$(foreach file,libdelayq.a libdelayq.so $(SONAME) libdelayq.so.$(VERSION) \
			pkgconfig/delayq.pc cmake/delayq/delayq-config.cmake \
			cmake/delayq/delayq-config-version.cmake,$(call staged,$(LIBDIR)/$(file)))
	@rmdir $(call staged,$(INCLUDEDIR)/delayq) $(call staged,$(LIBDIR)/cmake/delayq) \
		$(call staged,$(DATADIR)/delayq) 2>/dev/null || true

# Of the last commit, not of the working tree.
TARBALL := $(BUILD)/delayq-$(VERSION).tar.gz
dist:
	@mkdir -p $(BUILD)
	git archive --prefix=delayq-$(VERSION)/ -o $(TARBALL) HEAD

distcheck: dist
	tests/distcheck $(TARBALL) $(VERSION)

# The last release, which delayq.abi describes on x86-64.
LAST_RELEASE := 6ff90169d35860469b1324cfd549a33ff112fb75
check-abi: $(SHARED)
	@tests/compat/interface $(SHARED) $(BUILD)/compat
	@tests/compat/programs $(LAST_RELEASE) $(BUILD)
