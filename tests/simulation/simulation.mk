# The simulation. Included by the Makefile; docs/development.md describes it.

CALLS ?= 3000000
FROM ?= 1
SIMULATOR := $(BUILD)/tests/simulation/simulate
SIMULATOR_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/simulation/*.c))
# The linker hands these to the simulation, so that src needs no hooks.
SIMULATOR_WRAPS := report_call report_breaker chore_run chore_scan random_from_system clock_system \
	process_start_thread
SIMULATOR_INPUTS := $(SIMULATOR_OBJECTS) $(BUILD)/libtest.a \
	$(SIMULATOR_WRAPS:%=-Wl,--wrap=%) -lcmocka $(LIBS)

.PHONY: simulate simulate-sabotage simulator
simulator: $(SIMULATOR)

simulate:
	@.ci/packages install build test
	@$(MAKE) $(PARALLEL) simulator
	@ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1 $(FIXED_LAYOUT) $(SIMULATOR) \
		$(if $(SEED),trace '$(SEED)','$(CALLS)' '$(FROM)')

simulate-sabotage:
	@.ci/packages install build test
	@$(MAKE) $(PARALLEL) simulator
	@COMPILE='$(COMPILE)' LINK='$(LINK)' INPUTS='$(SIMULATOR_INPUTS)' $(FIXED_LAYOUT) \
		tests/simulation/sabotage

$(SIMULATOR): $(SIMULATOR_OBJECTS) $(BUILD)/libtest.a
	$(call show,link) $(LINK) -o $@ $(SIMULATOR_INPUTS)

-include $(SIMULATOR_OBJECTS:.o=.d)
