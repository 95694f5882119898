# The libFuzzer targets. Included by the Makefile; docs/development.md describes them.

FUZZ ?= *
FUZZ_SECONDS ?= 60
FUZZ_CC ?= clang
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_CORPUS ?= $(FUZZ_BUILD)/corpus

FUZZ_NAMES := $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard $(FUZZ:%=tests/fuzz/%_fuzz.c)))
FUZZ_PROGRAMS := $(FUZZ_NAMES:%=$(FUZZ_BUILD)/%_fuzz)
FUZZ_OBJECTS := $(patsubst $(BUILD)/%,$(FUZZ_BUILD)/%,$(OBJECTS) $(LLHTTP_OBJECTS))
FUZZ_SCENE := $(FUZZ_BUILD)/tests/fuzz/support/scene.o
FUZZ_SUPPORT := $(filter-out $(FUZZ_SCENE),$(patsubst %.c,$(FUZZ_BUILD)/%.o, \
	$(wildcard tests/fuzz/support/*.c) tests/unit/support/virtual_clock.c))

# The depth of the stack varies with its alignment, and would steer two runs of one seed apart.
FUZZ_FLAGS := -O1 -gline-tables-only -pthread -fno-omit-frame-pointer \
	-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all \
	-fno-sanitize-coverage=stack-depth
FUZZ_COMPILE := $(FUZZ_CC) $(LANGUAGE) $(FUZZ_FLAGS)

.PHONY: fuzz fuzz-check fuzz-programs
fuzz fuzz-check:
	$(if $(FUZZ_NAMES),,$(error No fuzz target is named "$(FUZZ)"))
	@.ci/packages install build fuzz
	@$(MAKE) $(PARALLEL) fuzz-programs
	@tests/fuzz/run $(if $(filter fuzz,$@),explore '$(FUZZ_SECONDS)' '$(FUZZ_CORPUS)',check) \
		$(FUZZ_PROGRAMS)

fuzz-programs: $(FUZZ_PROGRAMS)

$(FUZZ_BUILD)/flags: export FLAGS := $(FUZZ_COMPILE) $(LIBS)
$(FUZZ_BUILD)/flags: always
	@mkdir -p $(@D)
	@echo "$$FLAGS" | cmp -s - $@ || echo "$$FLAGS" >$@

$(FUZZ_BUILD)/%.o: %.c $(FUZZ_BUILD)/flags
	@mkdir -p $(@D)
	$(call show,compile) $(FUZZ_COMPILE) $(if $(filter tests/%,$<),$(WARNINGS)) -MMD -MP -c -o $@ $<

$(FUZZ_BUILD)/llhttp/%.o: $(FUZZ_BUILD)/flags
	@mkdir -p $(@D)
	$(call show,compile) $(FUZZ_COMPILE) -w -c -o $@ /usr/share/llhttp/$*.c

# A config may name any file, so the loader may reach files only through the calls in WRAPPED.
$(FUZZ_BUILD)/libfuzzed.a: $(FUZZ_OBJECTS)
	@rm -f $@
	@! nm -Au $(filter $(FUZZ_BUILD)/src/config/% $(FUZZ_BUILD)/src/schema/%,$^) | grep -E \
		' (open|stat|(f(re)?open|open(at|dir)|lstat|fstatat|access|realpath|readlink|mkdir)(64)?)$$'
	$(call show,archive) $(AR) rcsT $@ $^

WRAPPED := open64 stat64 BIO_new_file
$(FUZZ_BUILD)/call_fuzz $(FUZZ_BUILD)/admin_fuzz: $(FUZZ_SCENE)
$(FUZZ_BUILD)/call_fuzz $(FUZZ_BUILD)/admin_fuzz: WRAPPED += log_writer_new log_writer_add \
	log_writer_dropped log_writer_free
$(FUZZ_BUILD)/admin_fuzz: WRAPPED += store_find_escalations store_resolve_escalation \
	store_find_session store_report reloader_request reloader_report
$(FUZZ_BUILD)/redis_fuzz: WRAPPED += batch_get batch_peek batch_now_ms batch_refuse

$(FUZZ_BUILD)/%_fuzz: $(FUZZ_BUILD)/tests/fuzz/%_fuzz.o $(FUZZ_SUPPORT) $(FUZZ_BUILD)/libfuzzed.a
	$(call show,link) $(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer -Wl,--as-needed \
		$(WRAPPED:%=-Wl,--wrap=%) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LIBS)

-include $(FUZZ_OBJECTS:.o=.d) $(FUZZ_SUPPORT:.o=.d) $(FUZZ_SCENE:.o=.d) \
	$(FUZZ_NAMES:%=$(FUZZ_BUILD)/tests/fuzz/%_fuzz.d)
