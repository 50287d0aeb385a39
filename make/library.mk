# The libraries, the ccl program and the examples.

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
  $(if $(WERROR),-Werror)
# -ffp-contract=off is part of the numerical contract.
BASE_FLAGS := -std=c11 -D_GNU_SOURCE -pthread -fPIC -fvisibility=hidden -ffp-contract=off \
  -Iinclude -Isrc $(if $(SANITIZE),-g -fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
COMPILE = $(CC) $(BASE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) -pthread $(if $(SANITIZE),-fsanitize=$(SANITIZE)) $(CFLAGS) $(LDFLAGS)
LIBS := -ldl

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
# The slowest files come first, so that they do not finish alone.
SLOW_SOURCES := src/gpu/load.c src/cpu/loops.c src/comm/run_host.c
OUTSIDE_CORE := src/client/% src/compat/% src/emulator/% src/tools/%
CORE_SOURCES := $(SLOW_SOURCES) $(filter-out $(SLOW_SOURCES) $(OUTSIDE_CORE),$(wildcard src/*/*.c))
TOOL_SOURCES := $(wildcard src/tools/*.c src/client/*.c)
CORE_OBJECTS := $(call objects,$(CORE_SOURCES))

# The control plane runs while handles are made, or after a failure, and not for each call.
# Optimising it less shortens the build. COLD_FLAGS= turns that off.
sources-in = $(wildcard $(2:%=src/$(1)/%.c))
WARM_SOURCES := $(call sources-in,base,clock identity sized) $(call sources-in,channel,access channel records signature) \
  $(call sources-in,transport,tcp tcp_stream) $(call sources-in,tools,perf_*) $(call sources-in,tuning,geometry table tuner)
COLD_SOURCES := $(filter-out $(WARM_SOURCES), \
  $(foreach folder,base bootstrap channel schedule simulator synthesis tools topology transport tuning,$(call sources-in,$(folder),*)) \
  $(call sources-in,comm,binding budget catalogue_files comm footprint fusion gangs launch locality parting prices recover \
    set_up space tuner_* wiring) \
  $(call sources-in,gpu,cuda hip) $(call sources-in,proxy,affinity census courier_setup proxy staging) \
  $(call sources-in,trace,clocks trace_*) $(call sources-in,verbs,address connect nic port region))
COLD_FLAGS ?= $(if $(filter -O2 -O3,$(lastword $(filter -O%,$(CFLAGS)))),-O1)
$(call objects,$(COLD_SOURCES)): private COMPILE += $(COLD_FLAGS)

VERSION := $(shell sed -n 's/^.define CCL_VERSION_[A-Z]* //p' include/ccl/types.h | paste -sd.)
STATIC := $(BUILD)/lib/libccl.a
SHARED := $(BUILD)/lib/libccl.so
EXAMPLES := $(patsubst examples/%.c,$(BUILD)/examples/%,$(wildcard examples/*.c))

# Rewrites the target only if its text has changed, so that changed flags cause a rebuild.
remember = @mkdir -p $(@D); echo '$(1)' | cmp -s - $@ || echo '$(1)' > $@

$(BUILD)/obj/flags: FORCE
	$(call remember,$(COMPILE) $(COLD_FLAGS) $(LINK))

$(BUILD)/obj/%.o: %.c $(BUILD)/obj/flags
	@mkdir -p $(@D)
	$(call say,CC,$<)$(COMPILE) $(OWN_FLAGS) -MMD -MP -c $< -o $@

$(call objects,src/cpu/loops.c): OWN_FLAGS := -ftree-vectorize -fno-trapping-math
# With every route inlined and instrumented, it would take over a minute.
$(call objects,src/comm/run_host.c): OWN_FLAGS := $(if $(SANITIZE),-Dalways_inline=unused)

# A meeting's thread may still be running at dlclose, so the code is never unloaded.
LINK_SHARED = $(LINK) -shared -Wl,-z,nodelete -Wl,-Bsymbolic-functions

$(STATIC): $(CORE_OBJECTS)
	@mkdir -p $(@D); rm -f $@
	$(call say,AR,$@)$(AR) rcs $@ $^

$(SHARED): $(CORE_OBJECTS) make/ccl.map
	@mkdir -p $(@D)
	$(call say,LINK,$@)$(LINK_SHARED) -Wl,-soname,$(@F).$(ABI_VERSION) -Wl,--version-script=make/ccl.map \
	  $(CORE_OBJECTS) $(LIBS) -o $@.$(ABI_VERSION)
	@ln -sf $(@F).$(ABI_VERSION) $@

$(BUILD)/bin/ccl: $(call objects,$(TOOL_SOURCES)) $(STATIC)
	@mkdir -p $(@D)
	$(call say,LINK,$@)$(LINK) $^ $(LIBS) -o $@

$(BUILD)/lib/pkgconfig/ccl.pc: pkgconfig/ccl.pc.in include/ccl/types.h
	@mkdir -p $(@D)
	@sed -e 's|@INCLUDEDIR@|$(CURDIR)/include|' -e 's|@VERSION@|$(VERSION)|' $< > $@

# Built as a user would: public headers only, and the shared library.
$(BUILD)/examples/%: examples/%.c $(SHARED)
	@mkdir -p $(@D)
	$(call say,CC,$<)$(LINK) -std=c11 $(WARNINGS) -Iinclude $< -L$(BUILD)/lib -lccl \
	  -Wl,-rpath,'$$ORIGIN/../lib' -o $@

# V=1 shows whole commands.
say = $(if $(V),,@printf '  %-5s %s\n' $(1) $(2);)

-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d)
