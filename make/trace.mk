# Tracing: the stand-in for ROCTx and NVTX, and the benchmark.

$(BUILD)/test/ranges_mock.so: $(call objects,test/trace/ranges_mock.c)
	@mkdir -p $(@D)
	$(call say,LINK,$@)$(LINK) -shared $^ -o $@
$(SUITES): | $(BUILD)/test/ranges_mock.so

$(BUILD)/test/trace: $(call objects,test/bench/trace.c) $(SUPPORT_OBJECTS) $(STATIC) | $(BUILD)/bin/ccl
	$(link-program)

.PHONY: bench-trace
bench-trace: $(BUILD)/test/trace
	$<
	$(if $(filter $(GPU),$(filter-out none,$(GPU_PRESENT))),$< gpu)
