# Coverage, by gcov and gcovr. Included by the Makefile; docs/development.md describes it.

COVERAGE_BUILD := $(abspath $(BUILD))/coverage
# Unoptimised, so that the branches are those of the source. The daemon's threads share the counters.
# Each program has the place of its counts compiled in, so it needs nothing from its environment.
COUNTING := BUILD=$(COVERAGE_BUILD) SANITIZE= CFLAGS='-O0 -g1 --coverage -fprofile-update=atomic'
# A line that is one whole assertion is all that is left out.
GCOVR := gcovr --root . --exclude-lines-by-pattern '\s*assert\([^;]*\);$$'
POLICY_BRANCHES := $(GCOVR) --filter src/policy/ --branches --fail-under-branch 100 \
	$(COVERAGE_BUILD)/src

.PHONY: coverage coverage-policy coverage-reset
# A suite that fails still leaves its report. Both run in one make, so nothing is built in between.
coverage: coverage-reset
	@.ci/packages install node
	@$(MAKE) $(COUNTING) $(PARALLEL) test-programs
	@mkdir -p $(COVERAGE_BUILD)/report
	@failed=; \
	$(MAKE) $(COUNTING) --keep-going test-programs unit e2e || failed=" tests"; \
	$(POLICY_BRANCHES) || failed="$$failed branches"; \
	$(GCOVR) --filter src/ --fail-under-line 90 --csv $(COVERAGE_BUILD)/report/files.csv \
		--html-details $(COVERAGE_BUILD)/report/index.html $(COVERAGE_BUILD)/src \
		|| failed="$$failed lines"; \
	awk -F, -f tests/coverage/folders.awk $(COVERAGE_BUILD)/report/files.csv; \
	echo 'Each line and branch: $(COVERAGE_BUILD)/report/index.html'; \
	if [ -n "$$failed" ]; then echo "Failed:$$failed" >&2; exit 1; fi

coverage-policy: coverage-reset
	@$(MAKE) $(COUNTING) $(PARALLEL) unit
	@$(POLICY_BRANCHES)

# Counts add up from run to run, and gcovr would also read the notes of a source that is gone.
COVERAGE_NOTES := $(patsubst $(BUILD)/%.o,$(COVERAGE_BUILD)/%.gcno,$(BUILD)/src/main.o $(OBJECTS))
coverage-reset:
	@.ci/packages install build test coverage
	@if grep -rn _EXCL_ src; then echo 'No marker may hide code from gcovr.' >&2; exit 1; fi
	@mkdir -p $(COVERAGE_BUILD)/src
	@find $(COVERAGE_BUILD) -name '*.gcda' -delete
	@rm -rf $(COVERAGE_BUILD)/report \
		$(filter-out $(COVERAGE_NOTES),$(wildcard $(COVERAGE_BUILD)/src/*/*.gcno))
