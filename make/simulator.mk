# The tables of docs/simulator.md.

$(BUILD)/test/simulated: $(call objects,test/bench/simulated.c) $(STATIC)
	$(link-program)

.PHONY: simulated-tables
simulated-tables: $(BUILD)/test/simulated
	@$< $(CCL_CORPUS)
