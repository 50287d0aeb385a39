# What the network's tests need beyond their suites, and the proxy's benchmark.

$(SUITES): $(call objects,test/transport/conformance.c)

.PHONY: bench-proxy

$(BUILD)/test/proxy: $(call objects,test/bench/proxy.c) $(STATIC)
	$(link-program)

bench-proxy: $(BUILD)/test/proxy
	$<
