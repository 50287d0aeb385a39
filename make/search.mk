# The benchmark of the search for rings and trees.

$(BUILD)/test/search: $(call objects,test/bench/search.c test/support/crowd.c) $(STATIC)
	$(link-program)

.PHONY: bench-search
bench-search: $(BUILD)/test/search
	@$< $(if $(CCL_CORPUS),$(sort $(wildcard $(CCL_CORPUS)/topologies/*.xml)))
