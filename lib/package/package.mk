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

# Installs lib/package/$(1).in as $(1) in the folder $(2) of LIBDIR. install.cmake does the same.
fill_in = sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' \
	-e 's|@VERSION@|$(VERSION)|; s|@SONAME@|$(SONAME)|; s|@LIBS@|$(strip $(LIBS))|' \
	-e 's|@LIBRARY@|libdelayq.so.$(VERSION)|; s|@LIBRARY_TYPE@|SHARED|; s|@PUBLIC_LIBS@|-pthread|' \
	-e "s|@LIB_TO_INCLUDE@|$$(realpath -m --relative-to='$(LIBDIR)' '$(INCLUDEDIR)')|" \
	lib/package/$(1).in | install -Dm644 /dev/stdin '$(DESTDIR)$(LIBDIR)/$(2)/$(1)'

# The pkg-config file records these, for use from any folder.
absolute-paths:
	@for path in '$(LIBDIR)' '$(INCLUDEDIR)'; do case $$path in /*) ;; *) \
		echo "Cannot install to $$path: use an absolute path" >&2; exit 1; esac; done

install-man: absolute-paths
install: absolute-paths all
	for header in $(HEADERS); do \
		install -Dm644 include/$$header '$(DESTDIR)$(INCLUDEDIR)'/$$header || exit; done
	for script in $(SCRIPTS); do \
		install -Dm644 lib/package/$$script '$(DESTDIR)$(DATADIR)/delayq'/$$script || exit; done
	install -Dm644 $(STATIC) '$(DESTDIR)$(LIBDIR)/libdelayq.a'
	install -Dm755 $(SHARED).$(VERSION) '$(DESTDIR)$(LIBDIR)/libdelayq.so.$(VERSION)'
	ln -sf libdelayq.so.$(VERSION) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libdelayq.so'
	install -Dm755 $(DELAYCAT) '$(DESTDIR)$(BINDIR)/delaycat'
	@$(call fill_in,delayq.pc,pkgconfig)
	@$(call fill_in,delayq-config.cmake,cmake/delayq)
	@$(call fill_in,delayq-config-version.cmake,cmake/delayq)

uninstall:
	rm -f '$(DESTDIR)$(BINDIR)/delaycat' \
		$(foreach file,$(HEADERS),'$(DESTDIR)$(INCLUDEDIR)/$(file)') \
		$(foreach file,$(SCRIPTS),'$(DESTDIR)$(DATADIR)/delayq/$(file)') \
		$(foreach file,libdelayq.a libdelayq.so $(SONAME) libdelayq.so.$(VERSION) \
			pkgconfig/delayq.pc cmake/delayq/delayq-config.cmake \
			cmake/delayq/delayq-config-version.cmake,'$(DESTDIR)$(LIBDIR)/$(file)')
	@rmdir '$(DESTDIR)$(INCLUDEDIR)/delayq' '$(DESTDIR)$(LIBDIR)/cmake/delayq' \
		'$(DESTDIR)$(DATADIR)/delayq' 2>/dev/null || true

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
