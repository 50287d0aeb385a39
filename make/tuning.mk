# The tuner's benchmark, and the fuzzer of its file. See docs/tuning.md.

TUNING_BENCH := $(call objects,test/bench/tuning.c test/fusion/rig.c)
$(BUILD)/test/tuning: $(TUNING_BENCH) $(SUPPORT_OBJECTS) $(STATIC) | $(call gpu-images,stamp)
	$(link-program)

$(EMULATED)/wave64/tuning: $(TUNING_BENCH) $(call vendor-objects,64,src/gpu/load.c src/client/gpu_client.c) \
  $(filter-out %/load.o %/gpu_client.o,$(SUPPORT_OBJECTS) $(CORE_OBJECTS)) \
  | $(EMULATED)/wave64/$(driver.64) $(EMULATED)/stamp.image $(patsubst %,$(EMULATED)/wave64/%.so,$(VARIANTS) stamp)
	$(call say,LINK,$@)$(LINK) -Wl,--disable-new-dtags,-rpath,'$$ORIGIN' $^ $(LIBS) -lm -o $@

.PHONY: bench-tuning bench-tuning-gpu bench-tuning-emulated fuzz-tuning
bench-tuning: $(BUILD)/test/tuning
	$< processes $(or $(RANKS),2)
	$< threads $(or $(RANKS),2)
bench-tuning-gpu: $(BUILD)/test/tuning
	for ranks in $(or $(RANKS),2 4 8); do $< gpu $$ranks || exit; done
# This shows only that the benchmark runs.
bench-tuning-emulated: $(EMULATED)/wave64/tuning
	$(machine.64) CCL_TEST_IMAGES=$(EMULATED) $< gpu 2 4 1

$(BUILD)/test/fuzz_tuning: $(call objects,test/fuzz/tuning_fuzzer.c) $(STATIC)
	$(call link-program,-fsanitize=fuzzer)

fuzz-tuning:
	@$(MAKE) --no-print-directory $(BUILD)/fuzz/test/fuzz_tuning GPU=none BUILD=$(BUILD)/fuzz \
	  CC=clang-22 SANITIZE=fuzzer-no-link,address,undefined CFLAGS=-O1
	@mkdir -p $(BUILD)/fuzz/tuning.inputs
	$(BUILD)/fuzz/test/fuzz_tuning -max_total_time=$(FUZZ_SECONDS) -max_len=2048 \
	  -artifact_prefix=$(BUILD)/fuzz/ $(BUILD)/fuzz/tuning.inputs test/tuning/samples
