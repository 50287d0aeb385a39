# The verbs network: whether it is built, its mock, and its tests in a Soft-RoCE guest.

# It needs the header of rdma-core 35 or later. VERBS=0 leaves it out anyway.
ifndef VERBS
VERBS := $(shell echo 'enum ibv_fork_status s = IBV_FORK_UNNEEDED;' | \
  $(CC) $(CPPFLAGS) -include infiniband/verbs.h -fsyntax-only -x c - 2> /dev/null && echo 1 || echo 0)
endif
ifneq ($(words $(VERBS)) $(filter-out 0 1,$(VERBS)),1 )
$(error VERBS is "$(VERBS)": it takes 0 or 1)
endif

VERBS_OBJECTS := $(call objects,$(wildcard src/verbs/*.c) test/verbs/absence_test.c)
$(VERBS_OBJECTS): private COMPILE += -DCCL_HAS_VERBS=$(VERBS)
$(VERBS_OBJECTS): $(BUILD)/obj/verbs_flags
$(BUILD)/obj/verbs_flags: FORCE
	$(call remember,$(VERBS))

VERBS_HELPERS := $(call objects,test/verbs/duplex.c test/verbs/job.c test/transport/conformance.c)
VERBS_TESTS := $(BUILD)/test/verbs
MOCK_VERBS := $(BUILD)/test/libibverbs_mock.so
EMPTY_VERBS := $(BUILD)/test/libibverbs_empty.so

$(SUITES): $(VERBS_HELPERS) $(if $(filter 1,$(VERBS)),$(call objects,test/verbs/bench.c $(wildcard test/verbs/*_suite.c)))
$(SUITES): | $(EMPTY_VERBS) $(if $(filter 1,$(VERBS)),$(MOCK_VERBS))
$(SUITES): private LIBS += $(STATIC)
$(SUITES): | $(BUILD)/lib/ccl/emulator/wave64/window_kernel.so

$(MOCK_VERBS): $(call objects,$(wildcard test/verbs/mock_*.c))
$(MOCK_VERBS) $(EMPTY_VERBS):
	@mkdir -p $(@D)
	$(call say,LINK,$@)$(LINK) -shared -Wl,-soname,libibverbs.so.1 $(or $^,-x c /dev/null) -o $@

$(VERBS_TESTS): $(call objects,$(wildcard test/verbs/guest_*.c)) $(VERBS_HELPERS) $(SUPPORT_OBJECTS) $(STATIC)
	$(link-program)

.PHONY: test-verbs
ifeq ($(VERBS),1)
# The launcher's 77 is a skip, which it has reported.
test-verbs: $(VERBS_TESTS)
	test/verbs/guest/run $(BUILD)/guest $(VERBS_TESTS) $(ONLY) || [ $$? = 77 ]
else
test-verbs:
	@echo "The Soft-RoCE guest is skipped: this build has no verbs network"
endif
