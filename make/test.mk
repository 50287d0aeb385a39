# The tests.

TEST_FLAGS := -Itest -Wno-conversion -Wno-missing-prototypes -Wno-missing-field-initializers \
  -DTEST_BUILD='"$(BUILD)"'
SUPPORT_OBJECTS := $(call objects,$(wildcard test/support/*.c) src/client/gpu_client.c)
SUITE_OBJECTS := $(call objects,$(filter-out test/gpu/%,$(wildcard test/*/*_test.c)))
GPU_TEST_OBJECTS := $(call objects,test/gpu/main.c $(wildcard test/gpu/*_test.c))
SUITES := $(BUILD)/test/suites
GPU_TESTS := $(BUILD)/test/gpu

$(BUILD)/obj/test/%.o: OWN_FLAGS := $(TEST_FLAGS)
# The reference takes most of a test's time, and touches none of the library's memory.
$(call objects,test/support/reference.c): OWN_FLAGS := $(TEST_FLAGS) -O2 -fno-sanitize=all
# Optimising an instrumented suite costs more than it saves, unless it inlines device code.
ifneq ($(SANITIZE),)
$(filter-out %/channel_test.o %/host_copy_test.o,$(SUITE_OBJECTS)): private COMPILE += -O0
endif

# A test embeds the kernel of its own name.
KERNEL_TESTS := $(call objects,$(patsubst %_kernel.hip,%_test.c,$(wildcard test/gpu/*_kernel.hip)))
$(KERNEL_TESTS): $(BUILD)/gpu/flags
ifneq ($(GPU),none)
$(KERNEL_TESTS): $(BUILD)/obj/test/gpu/%_test.o: $(BUILD)/gpu/%_kernel.image
$(KERNEL_TESTS): private OWN_FLAGS = $(TEST_FLAGS) \
  -DTEST_KERNEL_IMAGE='"$(BUILD)/gpu/$(@F:_test.o=_kernel).image"'
endif

# The recipe of a test or a benchmark. Its argument, if any, is a flag for the linker.
define link-program
@mkdir -p $(@D)
$(call say,LINK,$@)$(LINK) $(1) $^ $(LIBS) -lm -o $@
endef

$(SUITES): $(SUITE_OBJECTS) $(SUPPORT_OBJECTS) $(STATIC)
	@mkdir -p $(@D)
	$(call say,LINK,$@)$(LINK) $^ $(LIBS) -lm -lcriterion -o $@

# Needs no Criterion, so that it runs on a bare GPU machine.
$(GPU_TESTS): $(GPU_TEST_OBJECTS) $(SUPPORT_OBJECTS) $(STATIC)
	$(link-program)

$(BUILD)/test/doorbell: $(call objects,test/bench/doorbell.c) $(SUPPORT_OBJECTS) $(STATIC)
	$(link-program)

.PHONY: bench-doorbell
bench-doorbell: $(BUILD)/test/doorbell
	for ranks in 2 4 8; do $< $$ranks || exit; done

$(BUILD)/test/faulty_ccl: $(call objects,$(TOOL_SOURCES) test/tools/faulty_run.c) $(STATIC)
	@mkdir -p $(@D)
	$(call say,LINK,$@)$(LINK) -Wl,--wrap=ccl_comm_run $^ $(LIBS) -o $@

.PHONY: test test-host test-gpu test-full test-sanitizers test-aarch64
TEST_PROGRAMS := $(SUITES) $(EXAMPLES) $(BUILD)/test/faulty_ccl $(BUILD)/bin/ccl

# A test's ranks are enough to fill the cores. ONLY picks tests, as in ONLY='matrix/*'.
RUN_SUITES = $(SUITES) --jobs 1 $(if $(ONLY),--filter '$(ONLY)')

test: $(TEST_PROGRAMS) $(GPU_TESTS)
	$(GPU_TESTS)
	$(RUN_SUITES)
test-host: $(TEST_PROGRAMS)
	$(RUN_SUITES)
test-gpu: $(GPU_TESTS)
	$(GPU_TESTS) $(ONLY)
test-full: export CCL_TEST_FULL := 1
test-full: test

# TSan does not watch forked ranks, and these suites share nothing between threads.
THREADLESS_SUITES := bound closed_forms defaults_between_hosts fit fuzzed_readers hierarchy loops model \
  schedule search simulator topology_build topology_discover topology_load tuning_file verify xml
.PHONY: test-asan test-tsan
test-sanitizers: test-asan test-tsan
test-asan:
	@$(MAKE) --no-print-directory test-host GPU=none BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS=-O1
test-tsan:
	@$(MAKE) --no-print-directory test-host GPU=none BUILD=$(BUILD)/tsan SANITIZE=thread CFLAGS=-O1 \
	  ONLY='!($(subst $(space),|,$(THREADLESS_SUITES)))/!(*_processes*)'

# Cross-compiles, and checks every type and operator under emulation.
test-aarch64:
	@$(MAKE) --no-print-directory all GPU=none BUILD=$(BUILD)/aarch64 CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar
	qemu-aarch64 -L /usr/aarch64-linux-gnu $(BUILD)/aarch64/bin/ccl perf all_reduce --ranks 3 --threads \
	  -b 100 -e 100K -f 1000 -n 1 -w 0 -d all -o all > $(BUILD)/aarch64/sweep.txt
