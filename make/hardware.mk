# One command for a machine with GPUs or an RDMA fabric.

$(BUILD)/test/peer $(BUILD)/test/floor: $(BUILD)/test/%: $(BUILD)/obj/test/bench/%.o $(SUPPORT_OBJECTS) $(STATIC)
	$(link-program)

$(BUILD)/test/conformance: $(call objects,test/hardware/conformance.c test/transport/conformance.c) $(SUPPORT_OBJECTS) $(STATIC)
	$(link-program)

.PHONY: bench-floor
bench-floor: $(BUILD)/test/floor
	$< 2

HARDWARE_PROGRAMS := conformance peer trace doorbell tuning gpu $(if $(filter-out none,$(GPU)),fusion bench_rms_norm)

# With exec, a signal that make passes on reaches the check.
.PHONY: hardware-check
hardware-check: all $(HARDWARE_PROGRAMS:%=$(BUILD)/test/%)
	@exec env BUILD=$(BUILD) GPU=$(GPU) GPU_PRESENT=$(GPU_PRESENT) VERBS=$(VERBS) JSON=$(JSON) sh test/hardware/check.sh
