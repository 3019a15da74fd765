# `make check-cpp`: delayq.hpp's tests, example and manual, by each compiler under each sanitizer.

CPP_CHECKS := $(foreach compiler,gcc clang,$(foreach tool,asan tsan,check-cpp-$(compiler)-$(tool)))
.PHONY: check-cpp $(CPP_CHECKS) run-cpp

cxx_gcc := g++
cxx_clang := clang++
sanitizers_asan := address,undefined,float-cast-overflow
sanitizers_tsan := thread

check-cpp:
	+@$(MAKE) -j2 $(CPP_CHECKS)

cpp_word = $(word $(1),$(subst -, ,$*))
$(CPP_CHECKS): check-cpp-%:
	+@$(MAKE) -s run-cpp BUILD=$(BUILD)/cpp-$* CC=$(call cpp_word,1) CXX=$(cxx_$(call cpp_word,1)) \
		CFLAGS='-O0 -g1 -fno-sanitize-recover=all -fsanitize=$(sanitizers_$(call cpp_word,2))'

# Every program is made in one step, with the header as a user gets it.
compile_cpp = mkdir -p $(@D) && $(CXX) -std=c++$(1) -Iinclude -iquote . -Wpedantic \
	$(filter-out %-prototypes,$(WARNINGS)) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $< $(STATIC) $(LIBS) -o $@
CPP_NEEDS := $(STATIC) include/delayq.hpp

# As one unit, since most of a compiler's time goes on the standard headers.
$(BUILD)/cpp/tests.cpp: $(wildcard tests/cpp/*pp)
	@mkdir -p $(@D) && printf '\043include "%s"\n' $(filter %.cpp,$^) >$@

$(BUILD)/cpp/tests-%: $(BUILD)/cpp/tests.cpp $(CPP_NEEDS)
	$(call say,CXX)$(call compile_cpp,$*)

$(BUILD)/demo/coroutine: demo/coroutine.cpp $(CPP_NEEDS)
	$(call say,CXX)$(call compile_cpp,20)

$(BUILD)/cpp/manual.cpp: docs/cpp.md
	@mkdir -p $(@D) && awk '/^```/ { inside = $$0 == "```cpp"; \
		if (inside) print "\043line", NR + 1, "\"$<\""; next } inside' $< >$@

$(BUILD)/cpp/manual: $(BUILD)/cpp/manual.cpp $(CPP_NEEDS)
	$(call say,CXX)$(call compile_cpp,20)

run-cpp: $(addprefix $(BUILD)/,cpp/tests-17 cpp/tests-20 demo/coroutine cpp/manual)
	@tests/cpp/run $(BUILD)
