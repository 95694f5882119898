# The tests of limits and of memory running out. Included by the Makefile; see docs/limits.md.

LIMITS ?= *
POINTS ?= 500
LIMITS_BUILD := $(BUILD)/tests/limits
LIMITS_FILES := $(wildcard $(LIMITS:%=tests/limits/%.test.mjs))
LIMITS_OBJECTS := $(LIMITS_BUILD)/refusing_budget.o $(LIMITS_BUILD)/countdown.o
VIRTUAL_SOURCES := $(wildcard tests/limits/virtual/*.c)
VIRTUAL_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(filter %_test.c,$(VIRTUAL_SOURCES)))

.PHONY: limits limits-programs limits-run
limits:
	@.ci/packages install build node test
	@$(MAKE) $(PARALLEL) limits-programs
	@$(MAKE) limits-run

limits-programs: $(PROGRAM) $(LIMITS_BUILD)/breakwater $(LIMITS_BUILD)/failing_malloc.so \
	$(VIRTUAL_PROGRAMS) $(NODE_MODULES)

limits-run: limits-programs
	$(if $(LIMITS_FILES),,$(error No test of limits is named "$(LIMITS)"))
	@POINTS='$(POINTS)' SANITIZE=$(SANITIZE) LIMITS_BUILD=$(abspath $(LIMITS_BUILD)) $(WITH_PROGRAM) \
		node --test --test-reporter=spec --test-concurrency=2 $(FORCE_EXIT) $(LIMITS_FILES)

# The program's own objects, with the linker putting a countdown in front of the budget.
$(LIMITS_BUILD)/breakwater: $(BUILD)/src/main.o $(OBJECTS) $(LLHTTP_OBJECTS) $(LIMITS_OBJECTS)
	$(call show,link) $(LINK) -Wl,--wrap=memory_take,--wrap=held_reserve,--wrap=held_append \
		-o $@ $^ $(LIBS)

$(LIMITS_BUILD)/failing_malloc.so: $(addprefix tests/limits/,failing_malloc.c countdown.c countdown.h)
	@mkdir -p $(@D)
	$(call show,link) $(CC) $(LANGUAGE) $(WARNINGS) -O2 -shared -fPIC -o $@ $(filter %.c,$^)

$(VIRTUAL_PROGRAMS): %: %.o $(LIMITS_BUILD)/virtual/limit.o $(BUILD)/libtest.a
	$(call show,link) $(LINK) -o $@ $^ -lcmocka $(LIBS)

-include $(LIMITS_OBJECTS:.o=.d) $(VIRTUAL_SOURCES:%.c=$(BUILD)/%.d)
