# Collectives in users' kernels: their tests, examples and benchmark. See docs/device-api.md.

FUSED := rms_norm matrix_product experts quantised ring
FUSED_HEADERS := $(wildcard device/*.hpp examples/fused/*.h test/fusion/scripted.h)
FUSION_MODULES := $(FUSED) scripted
FUSION_OBJECTS := $(call objects,test/gpu/main.c $(addprefix test/fusion/,examples.c refusals.c rig.c ring.c script.c steps.c tiles.c))
NORM_BENCH_OBJECTS := $(call objects,test/bench/rms_norm.c test/fusion/rig.c)

.PHONY: examples test-fusion test-fusion-gpu check-rtc bench-fusion pytorch-extension
test: test-fusion

# On a GPU.

OWN_KERNELS := $(FUSION_MODULES) plain_norm
ifeq ($(GPU),hip)
$(foreach arch,$(GPU_ARCHS),$(OWN_KERNELS:%=$(BUILD)/gpu/%-$(arch).hsaco)): $(FUSED_HEADERS)
endif
ifeq ($(GPU),cuda)
$(OWN_KERNELS:%=$(BUILD)/gpu/%.image): $(FUSED_HEADERS)
$(FUSED:%=$(BUILD)/gpu/%.image): private CUDA_COMPILE += -Xptxas -warn-lmem-usage,-warn-spills,-Werror
endif
gpu-images = $(if $(filter none,$(GPU)),,$(1:%=$(BUILD)/gpu/%.image))

examples: $(EXAMPLES) $(call gpu-images,$(FUSED))
ifeq ($(GPU),hip)
	@READELF=$(call HIP_TOOL,llvm-readelf) sh test/fusion/check_scratch.sh \
	  $(foreach arch,$(GPU_ARCHS),$(FUSED:%=$(BUILD)/gpu/%-$(arch).hsaco))
endif

$(BUILD)/test/fusion: $(FUSION_OBJECTS) $(SUPPORT_OBJECTS) $(STATIC) | $(call gpu-images,$(FUSION_MODULES))
$(BUILD)/test/bench_rms_norm: $(NORM_BENCH_OBJECTS) $(SUPPORT_OBJECTS) $(STATIC) | $(call gpu-images,rms_norm plain_norm)
$(BUILD)/test/fusion $(BUILD)/test/bench_rms_norm:
	@mkdir -p $(@D)
	$(call say,LINK,$@)$(LINK) $(filter %.o %.a,$^) $(LIBS) -lm -o $@

test-fusion-gpu: $(BUILD)/test/fusion
	$< $(ONLY)
ifeq ($(GPU),$(filter-out none,$(GPU_PRESENT)))
test: test-fusion-gpu
endif

# NCCL names any library with its ABI.
bench-fusion: $(BUILD)/test/bench_rms_norm
	$< $(or $(NCCL),libnccl.so.2) 2 4 8

# With the PyTorch that PYTHON imports. It calls the compilers itself, so it needs no ninja.
PYTHON ?= python3
TORCH_HOME ?= $(shell $(PYTHON) -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])')
EXTENSION := examples/fused/pytorch
pytorch-extension: $(BUILD)/lib/rms_norm.so
$(BUILD)/gpu/launch.o: $(EXTENSION)/launch.cu $(EXTENSION)/launch.h examples/fused/rms_norm.hip $(FUSED_HEADERS) $(KERNEL_INPUTS)
	$(if $(filter cuda,$(GPU)),,$(error pytorch-extension needs GPU=cuda))
	$(call say,NVCC,$<)$(CUDA_COMPILE) -Xcompiler -fPIC -c $< -o $@
$(BUILD)/lib/rms_norm.so: $(BUILD)/gpu/launch.o $(EXTENSION)/binding.cpp $(SHARED)
	$(if $(TORCH_HOME),,$(error $(PYTHON) has no PyTorch: set PYTHON or TORCH_HOME))
	$(call say,CXX,$@)$(CXX) -std=c++20 -O1 -Wall -Wextra -fPIC -shared -Iinclude -isystem $(TORCH_HOME)/include \
	  -isystem $(CUDA_HOME)/include $(CPPFLAGS) $(EXTENSION)/binding.cpp $< -Wl,-z,defs -Wl,--exclude-libs,ALL -L$(BUILD)/lib -lccl \
	  -L$(TORCH_HOME)/lib -lc10 -lc10_cuda -ltorch_cpu -L$(CUDA_HOME)/lib64 -lcudart_static -ldl -lrt -pthread \
	  -Wl,-rpath,'$$ORIGIN' -o $@

# Under the run-time compilers, and after the vendors' headers. nvcc always includes its own first.

NVRTC ?= $(firstword $(wildcard $(CUDA_HOME)/lib64/libnvrtc.so) libnvrtc.so)
HIPRTC ?= $(firstword $(wildcard /opt/rocm/lib/libhiprtc.so) libhiprtc.so)
HIPCC ?= $(call first-program,hipcc /opt/rocm/bin/hipcc)
RTC_SOURCES := test/fusion/every_header.hip examples/fused/rms_norm.hip
$(BUILD)/test/run_time_compile: $(call objects,test/fusion/run_time_compile.c)
	$(link-program)
# $(1) is the compiler, $(2) the header, and $(3) the rest of its command.
after-header = $(if $(1),$(1) -std=c++17 -Iinclude -include $(2) $(3) -c test/fusion/every_header.hip \
  -o $(BUILD)/test/every_header.o && echo 'pass after $(2)',echo 'skip after $(2): its compiler is missing')
check-rtc: $(BUILD)/test/run_time_compile
	@$< nvrtc $(NVRTC) sm_90 $(RTC_SOURCES)
	@$< hiprtc $(HIPRTC) gfx942 $(RTC_SOURCES)
	@$(call after-header,$(NVCC),cuda_runtime.h,-x cu -arch=sm_90)
	@$(call after-header,$(HIPCC),hip/hip_runtime.h,--offload-arch=gfx90a)

# In the emulator. Each folder of images leads the tests to another build of the kernels.

FUSION_LISTS := $(foreach wave,$(WAVES),$(patsubst %,$(EMULATED)/wave$(wave)/%.list,$(OWN_KERNELS) no_barrier no_release))
$(FUSION_LISTS): $(FUSED_HEADERS) $(FUSED:%=examples/fused/%.hip)

$(EMULATED)/wave%.tsan: $(EMULATED)/wave%.list src/emulator/image.cpp src/emulator/image.h
	$(call say,CXX,$@)$(MODULE_COMPILE) -g1 -fsanitize=thread -DCCL_IMAGE_SOURCE='"$(call module-source,$*)"' \
	  -DCCL_IMAGE_LIST='"$<"' -shared src/emulator/image.cpp -o $@

plant.rms_norm := no_barrier
plant.matrix_product := no_release
$(EMULATED)/tsan/%.image:
	@mkdir -p $(@D); printf '%s.tsan\0' $* > $@
$(EMULATED)/planted/%.image:
	@mkdir -p $(@D); printf '%s.tsan\0' $(plant.$*) > $@

# A build with one sanitizer cannot link a program with another.
WATCHED := $(if $(SANITIZE),,$(FUSED) no_barrier no_release)
define FUSION_RULES
$(addprefix $(EMULATED)/wave$(1)/,fusion_tests fusion_tsan bench_rms_norm): $(call vendor-objects,$(1),src/gpu/load.c src/client/gpu_client.c) \
  $(filter-out %/load.o %/gpu_client.o,$(SUPPORT_OBJECTS) $(CORE_OBJECTS)) | $(EMULATED)/wave$(1)/$(driver.$(1))
	$$(call say,LINK,$$@)$$(LINK) $$(if $$(filter %_tsan,$$@),-fsanitize=thread) \
	  -Wl,--disable-new-dtags,-rpath,'$$$$ORIGIN' $$^ $$(LIBS) -lm -o $$@
$(EMULATED)/wave$(1)/fusion_tests: $(FUSION_OBJECTS) | $(patsubst %,$(EMULATED)/wave$(1)/%.so,$(VARIANTS) $(FUSION_MODULES))
$(EMULATED)/wave$(1)/fusion_tsan: $(FUSION_OBJECTS) | $(patsubst %,$(EMULATED)/wave$(1)/%.tsan,$(WATCHED))
$(EMULATED)/wave$(1)/bench_rms_norm: $(NORM_BENCH_OBJECTS) | $(EMULATED)/plain_norm.image $(EMULATED)/rms_norm.image \
  $(patsubst %,$(EMULATED)/wave$(1)/%.so,$(VARIANTS) rms_norm plain_norm)
endef
$(foreach wave,$(WAVES),$(eval $(call FUSION_RULES,$(wave))))

.PHONY: $(WAVES:%=test-fusion-%)
test-fusion: $(WAVES:%=test-fusion-%) $(EMULATED)/wave32/bench_rms_norm $(BUILD)/examples/fused/emulated
	@$(BUILD)/examples/fused/emulated
$(WAVES:%=test-fusion-%): test-fusion-%: $(EMULATED)/wave%/fusion_tests $(FUSION_MODULES:%=$(EMULATED)/%.image) \
  $(if $(WATCHED),$(EMULATED)/wave%/fusion_tsan $(FUSED:%=$(EMULATED)/tsan/%.image) \
    $(EMULATED)/planted/rms_norm.image $(EMULATED)/planted/matrix_product.image)
	@$(machine.$*) CCL_TEST_SHRINK=$(SHRINK) sh test/fusion/emulate.sh $(EMULATED) $* '$(if $(WATCHED),tsan)' $(ONLY)

# The tutorial's kernel, built as a user would.
$(BUILD)/examples/fused/emulated: examples/fused/emulated.cpp $(wildcard device/*.h*) $(SHARED) $(EMULATOR) \
  | $(VARIANTS:%=$(EMULATED)/wave64/%.so)
	@mkdir -p $(@D)
	$(call say,CXX,$<)$(CXX) -std=c++17 -Wall -Wextra $(filter -Werror -fsanitize%,$(BASE_FLAGS)) -pthread -Iinclude $< \
	  -L$(BUILD)/lib -lccl_emulator -lccl -Wl,-rpath,'$$ORIGIN/../../lib' -o $@

FORMATTED += $(wildcard device/*.hpp examples/fused/*.h* examples/fused/*.cpp $(addprefix $(EXTENSION)/*.,h cu cpp))
lint: $(FUSED:%=$(BUILD)/tidy/examples/fused/%.hip.ok) $(BUILD)/tidy/examples/fused/emulated.cpp.ok
# Only the emulator can compile the one, and only a vendor's headers the other.
$(BUILD)/tidy/test/fusion/no_barrier.hip.ok $(BUILD)/tidy/test/fusion/every_header.hip.ok: private CLANG_TIDY := true
