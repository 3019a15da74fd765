# The manual pages. NAME lists a page's own name first, and the rest are installed as links to it.

MAN_PAGES := $(wildcard docs/man/*.[1-8])

# Runs the shell commands $(1) for each $$name of each $$page, which belongs at $$dir/$$file.
for_each_man_name = set -e; for page in $(MAN_PAGES); do \
	file=$${page\#\#*/}; section=$${page\#\#*.}; dir=$(call staged,$(MANDIR))/man$$section; \
	for name in $$(sed -n '1,/^\.SH NAME/d; s/,//g; /\\-/{s/\\-.*//p;q;}; p' "$$page"); do \
	$(1); done; done

.PHONY: install-man uninstall-man check-man

install: install-man
uninstall: uninstall-man

install-man:
	$(call say,MAN)$(call for_each_man_name,if [ "$$name.$$section" = "$$file" ]; \
		then install -Dm644 "$$page" "$$dir/$$file"; \
		else ln -sf "$$file" "$$dir/$$name.$$section"; fi)

uninstall-man:
	$(call say,MAN)$(call for_each_man_name,rm -f "$$dir/$$name.$$section")

check-man: $(SHARED)
	@CC='$(CC)' MAKE='$(MAKE)' tests/check-man $(SHARED)
	@tests/check-links README.md $(wildcard docs/*.md docs/*/*.md)
