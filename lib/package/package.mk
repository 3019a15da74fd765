# Installing, the tarball, and the ABI baseline.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man

HEADERS := $(patsubst include/%,%,$(wildcard include/*.h include/*.hpp include/delayq/*.h))

.PHONY: absolute-paths install uninstall dist distcheck check-abi

# Installs lib/package/$(1).in as $(1) in the folder $(2) of LIBDIR.
fill_in = sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' \
	-e 's|@VERSION@|$(VERSION)|; s|@SONAME@|$(SONAME)|; s|@LIBS@|$(strip $(LIBS))|' \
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
		$(foreach file,libdelayq.a libdelayq.so $(SONAME) libdelayq.so.$(VERSION) \
			pkgconfig/delayq.pc cmake/delayq/delayq-config.cmake \
			cmake/delayq/delayq-config-version.cmake,'$(DESTDIR)$(LIBDIR)/$(file)')
	@rmdir '$(DESTDIR)$(INCLUDEDIR)/delayq' '$(DESTDIR)$(LIBDIR)/cmake/delayq' 2>/dev/null || true

# Of the last commit, not of the working tree.
TARBALL := $(BUILD)/delayq-$(VERSION).tar.gz
dist:
	@mkdir -p $(BUILD)
	git archive --prefix=delayq-$(VERSION)/ -o $(TARBALL) HEAD

distcheck: dist
	tests/distcheck $(TARBALL) $(VERSION)

# The baseline, delayq.abi, describes release 1.0 on x86-64. It never changes.
check-abi: $(SHARED)
	@CC='$(CC)' tests/compat/check $(BUILD)
