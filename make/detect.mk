# Finds the GPU, and the toolchain for it.

first-program = $(firstword $(foreach name,$(1),$(shell command -v $(name) 2>/dev/null)))

GPU_PRESENT := $(if $(wildcard /dev/kfd),hip,$(if $(wildcard /dev/nvidiactl /dev/dxg),cuda,none))
NVCC ?= $(call first-program,nvcc /usr/local/cuda/bin/nvcc)
# The nvcc on the path may be a script far from its toolkit, so ask it.
CUDA_HOME ?= $(if $(NVCC),$(shell $(NVCC) --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/^.. TOP=//p'))
# Before ROCm 7, its clang is too old.
ROCM_CLANG := /opt/rocm/llvm/bin/clang++
NEW_ROCM_CLANG = $(shell $(ROCM_CLANG) -dumpversion 2>/dev/null | grep -q '^[2-9][0-9]\.' && echo $(ROCM_CLANG))
HIP_CLANG ?= $(call first-program,clang++-22 $(NEW_ROCM_CLANG) clang++-21 clang++-20)

# `make deps` can install a compiler for AMD, but not NVIDIA's.
ifndef GPU
GPU := $(GPU_PRESENT)
ifeq ($(GPU)$(NVCC),cuda)
GPU := none
endif
ifeq ($(GPU)$(HIP_CLANG)$(filter deps,$(MAKECMDGOALS)),hip)
GPU := none
endif
endif

ifneq ($(words $(GPU)) $(filter-out hip cuda none,$(GPU)),1 )
$(error GPU is "$(GPU)": it takes hip, cuda or none)
endif
