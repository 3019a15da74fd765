# `make check-cpp`: delayq.hpp's tests, examples and manual, by each compiler under each sanitizer.

CPP_CHECKS := $(foreach compiler,gcc clang,$(foreach tool,asan tsan,check-cpp-$(compiler)-$(tool)))
.PHONY: check-cpp $(CPP_CHECKS) run-cpp

cxx_gcc := g++
# glibc cancels a thread with libgcc's unwinder, and any destructor crashes if libc++ uses LLVM's.
cxx_clang := clang++ -stdlib=libc++ -lgcc_s
sanitizers_asan := address,undefined,float-cast-overflow
sanitizers_tsan := thread

# The manual's second program needs std::jthread, which libc++ 14 lacks.
programs_gcc-asan := cpp/tests-20 cpp/with_asio
programs_gcc-tsan := cpp/tests-20 cpp/manual-1 cpp/manual-2 demo/coroutine cpp/modules
programs_clang-asan := cpp/tests-17 cpp/manual-1 demo/coroutine
programs_clang-tsan := cpp/tests-20
# These have one thread, or one at a time.
left_out_tsan := $(patsubst %,tests/cpp/%.cpp,fork timer timer_function times values)

check-cpp:
	+@$(MAKE) -j2 $(CPP_CHECKS)

cpp_word = $(word $(1),$(subst -, ,$*))
$(CPP_CHECKS): check-cpp-%:
	+@$(MAKE) -s run-cpp BUILD=$(BUILD)/cpp-$* CPP_PROGRAMS='$(programs_$*)' \
		CHECKED=all CPP_LEFT_OUT='$(left_out_$(call cpp_word,2))' \
		CC=$(call cpp_word,1) CXX='$(cxx_$(call cpp_word,1))' \
		CFLAGS='-O0 -g1 -fno-sanitize-recover=all -fsanitize=$(sanitizers_$(call cpp_word,2))'

run-cpp: $(addprefix $(BUILD)/,$(CPP_PROGRAMS))
	@tests/cpp/run $^

# Every program is made in one step, with the headers as a user gets them. $(1) is the standard.
compile_cpp = mkdir -p $(@D) && $(CXX) -std=c++$(1) -Iinclude -iquote . -Wpedantic \
	$(filter-out %-prototypes,$(WARNINGS)) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
	$(filter-out %.hpp,$^) $(LIBS) -o $@
CPP_HEADERS := $(wildcard include/*.hpp include/delayq/*.hpp)
CPP_NEEDS := $(STATIC) $(CPP_HEADERS)
MODULE_NEEDS := $(SHARED) $(CPP_HEADERS) tests/cpp/modules/plugin.hpp

# As one unit, since most of a compiler's time goes on the standard headers.
$(BUILD)/cpp/tests.cpp: $(filter-out $(CPP_LEFT_OUT),$(wildcard tests/cpp/*pp))
	@mkdir -p $(@D) && printf '\043include "%s"\n' $(filter %.cpp,$^) >$@

cpp_wraps := lock offer_at get foreach timer_init timer_get timer_stop_wait timer_close
$(BUILD)/cpp/tests-%: $(BUILD)/cpp/tests.cpp $(CPP_NEEDS)
	$(call say,CXX)$(call compile_cpp,$*) $(cpp_wraps:%=-Xlinker --wrap=delayq_%)

# A program and its plugins share one libdelayq.so, and nothing else.
use_shared = -Wl,-rpath,$(abspath $(BUILD))
$(BUILD)/cpp/modules-%.so: tests/cpp/modules/plugin.cpp $(MODULE_NEEDS)
	$(call say,CXX)$(call compile_cpp,17) $(use_shared) -shared -fPIC -fvisibility=$*

$(BUILD)/cpp/modules: tests/cpp/modules/host.cpp $(MODULE_NEEDS) \
		| $(BUILD)/cpp/modules-default.so $(BUILD)/cpp/modules-hidden.so
	$(call say,CXX)$(call compile_cpp,17) $(use_shared) -ldl

$(BUILD)/demo/coroutine: demo/coroutine.cpp $(CPP_NEEDS)
	$(call say,CXX)$(call compile_cpp,20)

$(BUILD)/demo/with_asio: demo/with_asio.cpp $(CPP_NEEDS)
	$(call say,CXX)$(call compile_cpp,17)

$(BUILD)/cpp/with_asio: demo/with_asio.cpp $(call objects,tests/cpp/strict_close.c) $(CPP_NEEDS)
	$(call say,CXX)$(call compile_cpp,17) -Wl,--wrap=close

$(BUILD)/cpp/manual-1.cpp $(BUILD)/cpp/manual-2.cpp: $(BUILD)/cpp/manual-%.cpp: docs/cpp.md
	@mkdir -p $(@D) && tests/code-block cpp $* $< >$@

$(BUILD)/cpp/manual-1 $(BUILD)/cpp/manual-2: $(BUILD)/cpp/manual-%: $(BUILD)/cpp/manual-%.cpp $(CPP_NEEDS)
	$(call say,CXX)$(call compile_cpp,$(word $*,17 20))
