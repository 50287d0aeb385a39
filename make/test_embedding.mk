# What users of an installed or vendored ccl rely on. See docs/embedding.md.

EMBEDDING := test/embedding
API_BASELINE := $(EMBEDDING)/abi.txt
RUN_EMBEDDING = BUILD=$(BUILD) CC='$(CC)' GPU=$(GPU) HIP_CLANG='$(HIP_CLANG)' NVCC='$(NVCC)' VERSION=$(VERSION) sh $(EMBEDDING)

QUICK_EMBEDDING := check-names check-api check-layers check-globals test-checks test-headers test-install test-amalgamation
.PHONY: $(QUICK_EMBEDDING) api-baseline test-embedding test-embedding-full test-fresh-root
test-embedding: $(QUICK_EMBEDDING)

$(BUILD)/abi.txt: $(SHARED) $(EMULATOR) $(PUBLIC_HEADERS) $(EMBEDDING)/describe_abi.sh $(EMBEDDING)/dwarf.awk
	@$(RUN_EMBEDDING)/describe_abi.sh include $(SHARED) $(EMULATOR) > $@
check-api: $(BUILD)/abi.txt
	@$(CXX) -std=c++17 -Iinclude -fsyntax-only $(EMBEDDING)/device_api.cpp
	@awk -f $(EMBEDDING)/only_grows.awk $(API_BASELINE) $<
# It records only growth. Before a first release, remove the baseline to start afresh.
api-baseline: $(BUILD)/abi.txt $(if $(wildcard $(API_BASELINE)),check-api)
	cp $< $(API_BASELINE)

check-layers: all $(EMULATOR)
	@$(RUN_EMBEDDING)/layers.sh src $(BUILD)/obj/src
check-globals: $(STATIC)
	@$(RUN_EMBEDDING)/globals.sh $<

test-checks test-headers: test-%:
	@$(RUN_EMBEDDING)/$*.sh
test-amalgamation: amalgamation
	@$(RUN_EMBEDDING)/amalgamation.sh
test-install: all
	+@MAKE='$(MAKE)' $(RUN_EMBEDDING)/install.sh

test-embedding-full: test-embedding dist
	@$(RUN_EMBEDDING)/from_source.sh $(DIST)
	@$(RUN_EMBEDDING)/amalgamation_full.sh $(EMULATED)
	+@MAKE='$(MAKE)' INSTALL_GOAL=install-emulator $(RUN_EMBEDDING)/install.sh
test-embedding-full: emulator $(VARIANTS:%=$(EMULATED)/%.image) $(EMULATED)/wave64/$(driver.64)

test-fresh-root:
	@$(RUN_EMBEDDING)/fresh_root.sh $(BUILD)/debian

$(BUILD)/tidy/$(EMBEDDING)/copy.c.ok: TIDY_FLAGS.c += -DCOPY=first
