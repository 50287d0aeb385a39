# The emulator, and the GPU tests run in it. See docs/emulator.md.

# Each width of wave has a folder, with a stand-in for one vendor's driver and the kernels' modules.
WAVES := 32 64
EMULATED := $(BUILD)/lib/ccl/emulator
vendor.32 := cuda
vendor.64 := hip
driver.32 := libcuda.so.1
driver.64 := libamdhip64.so.7

EMULATOR_FACES := $(addprefix src/emulator/,cuda.c hip.c emulator.c)
EMULATOR_OBJECTS := $(call objects,$(filter-out $(EMULATOR_FACES),$(wildcard src/emulator/*.c)))
# These pass between fibers, and tell the sanitizers themselves what is ordered.
$(call objects,$(addprefix src/emulator/,fiber.c thread.c grid.c fault.c)): \
  OWN_FLAGS := -fno-sanitize=all -O2

# The GPU compilers give the warnings.
EMULATED_FLAGS := -std=c++17 -O1 -fPIC -fvisibility=hidden -fno-exceptions -fno-strict-aliasing \
  -I. -Iinclude -Isrc -Itest \
  -DCCL_TARGET_HEADER='"target_emulator.h"' $(filter -g -fsanitize% -fno-sanitize%,$(BASE_FLAGS))
$(EMULATED)/flags: FORCE
	$(call remember,$(CXX) $(subst ',,$(EMULATED_FLAGS)))

# A module's stem is its wave and its name, as in 32/generic.
module-source = $(call kernel-source,$(notdir $(1)))
MODULE_COMPILE = $(CXX) $(EMULATED_FLAGS) -DCCL_WAVE_LANES=$(*D) -DCCL_VARIANT=$(*F)

# The preprocessor tells which kernels a source defines.
$(EMULATED)/wave%.list: $$(call module-source,$$*) $(wildcard device/*.h src/gpu/*.h test/gpu/*_kernel.h) $(EMULATED)/flags
	@mkdir -p $(@D)
	@$(MODULE_COMPILE) '-DCCL_KERNEL(threads)=@threads@' -E -P -x c++ $< | tr '\n' ' ' | \
	  grep -o '@[^@"]*@ *[A-Za-z0-9_]*' | sed 's/@\(.*\)@ *\(.*\)/CCL_ENTRY(\1, \2)/' > $@
	@test -s $@

$(EMULATED)/wave%.so: $(EMULATED)/wave%.list src/emulator/image.cpp src/emulator/image.h
	$(call say,CXX,$@)$(MODULE_COMPILE) -DCCL_IMAGE_SOURCE='"$(call module-source,$*)"' \
	  -DCCL_IMAGE_LIST='"$<"' -shared src/emulator/image.cpp -o $@

$(EMULATED)/%.image:
	@mkdir -p $(@D); printf '%s.so\0' $* > $@

# It shares the core's context, and has its own copy of the code that reports through one.
EMULATOR := $(BUILD)/lib/libccl_emulator.so
$(EMULATOR): $(EMULATOR_OBJECTS) $(call objects,src/emulator/emulator.c) $(STATIC)
	$(call say,LINK,$@)$(LINK_SHARED) -Wl,-soname,$(@F).$(ABI_VERSION) -Wl,--exclude-libs,ALL $^ $(LIBS) -lm \
	  -Wl,--version-script=make/ccl.map -o $@.$(ABI_VERSION)
	@ln -sf $(@F).$(ABI_VERSION) $@

.PHONY: emulator
emulator: $(EMULATOR) $(SHARED) $(foreach wave,$(WAVES),$(VARIANTS:%=$(EMULATED)/wave$(wave)/%.so))

TEST_MODULES := $(notdir $(basename $(wildcard test/gpu/*.hip)))
# What GPU= changes is compiled again for each stand-in.
VENDOR_SOURCES := src/gpu/load.c src/client/gpu_client.c \
  $(shell grep -l 'TEST_KERNEL_IMAGE\|TEST_IMAGE_FOLDER' test/gpu/*.c test/support/*.c)
vendor-objects = $(patsubst %.c,$(BUILD)/obj/wave$(1)/%.o,$(2))

define WAVE_RULES
$(EMULATED)/wave$(1)/$(driver.$(1)): $(EMULATOR_OBJECTS) $(call objects,src/emulator/$(vendor.$(1)).c)
	@mkdir -p $$(@D)
	$$(call say,LINK,$$@)$$(LINK_SHARED) -Wl,-soname,$$(@F) $$^ $$(LIBS) -lm -o $$@

$(BUILD)/obj/wave$(1)/%.o: %.c $(BUILD)/obj/flags | $(patsubst %,$(EMULATED)/%.image,$(VARIANTS) $(TEST_MODULES))
	@mkdir -p $$(@D)
	$$(call say,CC,$$<)$$(COMPILE) $$(TEST_FLAGS) -DCCL_BUILT_FOR='"$(vendor.$(1))"' \
	  -DCCL_LOAD_RUNTIME=ccl_$(vendor.$(1))_load -DCCL_IMAGE_FOLDER='"$(EMULATED)"' \
	  -DTEST_IMAGE_FOLDER='"$(EMULATED)"' -DTEST_KERNEL_IMAGE='"$(EMULATED)/$$(*F:_test=_kernel).image"' \
	  -MMD -MP -c $$< -o $$@

# These find the stand-in beside them, ahead of any real driver.
$(EMULATED)/wave$(1)/gpu_tests: $(call vendor-objects,$(1),$(VENDOR_SOURCES)) \
  $(filter-out $(call objects,$(VENDOR_SOURCES)),$(GPU_TEST_OBJECTS) $(SUPPORT_OBJECTS)) \
  | $(TEST_MODULES:%=$(EMULATED)/wave$(1)/%.so)
$(EMULATED)/wave$(1)/ccl: $(call vendor-objects,$(1),src/gpu/load.c $(TOOL_SOURCES))
$(EMULATED)/wave$(1)/doorbell: $(call vendor-objects,$(1),src/gpu/load.c src/client/gpu_client.c) \
  $(call objects,test/bench/doorbell.c $(wildcard test/support/*.c))
$(addprefix $(EMULATED)/wave$(1)/,gpu_tests ccl doorbell): $(filter-out %/load.o,$(CORE_OBJECTS)) \
  | $(EMULATED)/wave$(1)/$(driver.$(1)) $(VARIANTS:%=$(EMULATED)/wave$(1)/%.so)
	$$(call say,LINK,$$@)$$(LINK) -Wl,--disable-new-dtags,-rpath,'$$$$ORIGIN' $$^ $$(LIBS) -lm -o $$@
endef
$(foreach wave,$(WAVES),$(eval $(call WAVE_RULES,$(wave))))
-include $(wildcard $(BUILD)/obj/wave*/*/*/*.d)

# Ranks share one GPU at one width, and reach each other's GPUs at the other.
machine.32 := CCL_EMULATOR_GPUS=1 CCL_EMULATOR_PROCESSORS=6
machine.64 := CCL_EMULATOR_GPUS=8 CCL_EMULATOR_PROCESSORS=2

SHRINK = $(or $(CCL_TEST_SHRINK),$(if $(CCL_TEST_FULL),1,16))

# With a stand-in at hand, finding no GPU is a failure.
.PHONY: test-emulated $(WAVES:%=test-emulated-%)
test-emulated: $(WAVES:%=test-emulated-%)
$(WAVES:%=test-emulated-%): test-emulated-%: $(EMULATED)/wave%/gpu_tests
	@$< none-of-them | grep 'are skipped' && exit 1; true
	$(machine.$*) CCL_TEST_SHRINK=$(SHRINK) $< $(ONLY)

# Programs for the suites, built as a user would. A stem is a wave and a sanitizer, as in 32-thread.
USER_FLAGS := -DCCL_TARGET_HEADER='"target_emulator.h"' -Wno-missing-prototypes -Wno-missing-field-initializers
USER_PROGRAMS := $(foreach wave,$(WAVES),$(addprefix $(BUILD)/test/emulator/$(wave)-, \
  plain/kernels plain/ranks $(if $(SANITIZE),,address/kernels thread/kernels)))
$(USER_PROGRAMS): $(BUILD)/test/emulator/%: test/emulator/$$(notdir $$*).c $(wildcard device/*.h) $(SHARED) $(EMULATOR)
	@mkdir -p $(@D)
	$(call say,CC,$@)$(LINK) -std=gnu11 $(WARNINGS) -Iinclude $(USER_FLAGS) -g -O1 \
	  -DCCL_WAVE_LANES=$(filter-out -fsanitize=plain,$(subst -, -fsanitize=,$(*D))) $< \
	  -L$(BUILD)/lib -lccl_emulator -lccl -Wl,-rpath,'$$ORIGIN/../../../lib' -o $@
$(BUILD)/examples/emulated_kernel: examples/emulated_kernel.c $(wildcard device/*.h) $(SHARED) $(EMULATOR)
	@mkdir -p $(@D)
	$(call say,CC,$<)$(LINK) -std=c11 $(WARNINGS) -Iinclude $< -L$(BUILD)/lib -lccl_emulator -lccl \
	  -Wl,-rpath,'$$ORIGIN/../lib' -o $@
test test-host: $(USER_PROGRAMS) $(foreach wave,$(WAVES),$(EMULATED)/wave$(wave)/$(driver.$(wave)))
# A sanitizer makes the library's kernels slow to compile, so the suites then use one width.
test test-host: $(if $(SANITIZE),$(VARIANTS:%=$(EMULATED)/wave64/%.so),emulator)

$(addprefix $(BUILD)/tidy/test/emulator/,kernels.c.ok ranks.c.ok): TIDY_FLAGS.c += $(USER_FLAGS) -DCCL_WAVE_LANES=64
$(BUILD)/tidy/src/emulator/image.cpp.ok: $(EMULATED)/wave64/channel_kernel.list
$(BUILD)/tidy/src/emulator/image.cpp.ok: TIDY_FLAGS.cpp = $(EMULATED_FLAGS) \
  -DCCL_WAVE_LANES=64 -DCCL_IMAGE_SOURCE='"test/gpu/channel_kernel.hip"' \
  -DCCL_IMAGE_LIST='"$(EMULATED)/wave64/channel_kernel.list"'
