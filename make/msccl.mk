# The benchmark and the fuzzer of the importer. See docs/msccl.md.

MSCCL_MODEL := $(call objects,$(addprefix test/support/,crowd.c msccl_model.c msccl_random.c))
$(BUILD)/test/import: $(call objects,test/bench/import.c) $(MSCCL_MODEL) $(STATIC)
	$(link-program)

$(BUILD)/test/fuzz_msccl: $(call objects,test/fuzz/msccl_fuzzer.c) $(MSCCL_MODEL) $(STATIC)
	$(call link-program,-fsanitize=fuzzer)

FUZZ_SECONDS ?= 60

.PHONY: bench-import fuzz-msccl
bench-import: $(BUILD)/test/import
	@$< $(if $(CCL_CORPUS),$(sort $(wildcard $(CCL_CORPUS)/schedules/*.xml)))

fuzz-msccl:
	@$(MAKE) --no-print-directory $(BUILD)/fuzz/test/fuzz_msccl GPU=none BUILD=$(BUILD)/fuzz \
	  CC=clang-22 SANITIZE=fuzzer-no-link,address,undefined CFLAGS=-O1
	$(BUILD)/fuzz/test/fuzz_msccl -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -len_control=0 \
	  -timeout=60 -artifact_prefix=$(BUILD)/fuzz/
