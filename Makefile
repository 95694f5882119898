# Breakwater's build. docs/development.md describes the targets and variables.

BUILD ?= build$(if $(SANITIZE),/$(SANITIZE))
CFLAGS ?= $(if $(SANITIZE),-O1,-O2) -g
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),/etc,$(PREFIX)/etc)
UNITDIR ?= $(PREFIX)/lib/systemd/system

MAKEFLAGS += --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:
.SUFFIXES:

# Flags

LIBRARIES := sqlite3 libpcre2-8 libevent_core libcurl jansson yaml-0.1 openssl libxxhash zlib libbrotlidec \
	libzstd hiredis libsystemd

# Debian 12 ships llhttp as C files to compile, later releases as a library.
ifeq ($(shell pkg-config --exists libllhttp 2>/dev/null && echo yes),yes)
LIBRARIES += libllhttp
else
LLHTTP_INCLUDE := -isystem /usr/share/include/llhttp
LLHTTP_OBJECTS := $(addprefix $(BUILD)/llhttp/,api.o http.o llhttp.o)
endif

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes $(if $(WERROR),-Werror)

HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection
ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine 2>/dev/null)),)
HARDENING += -fcf-protection
endif
# Fortified calls need the optimiser, and hide accesses from the sanitizers.
ifeq ($(SANITIZE)$(filter -O0,$(CFLAGS))$(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),)
HARDENING += -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3
endif

ifeq ($(SANITIZE),address)
# Under -std=c17, gcc calls mempcpy unchecked unless it is named as a builtin.
SANITIZER := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer \
	-Dmempcpy=__builtin_mempcpy
else ifeq ($(SANITIZE),thread)
SANITIZER := -fsanitize=thread
else ifneq ($(SANITIZE),)
$(error SANITIZE is "address" or "thread", not "$(SANITIZE)")
endif
# Sanitizers need addresses that newer kernels give away when they randomise the memory layout.
FIXED_LAYOUT := $(if $(SANITIZE),$(shell setarch -R true 2>/dev/null && echo setarch -R))

LANGUAGE := -std=c17 -D_GNU_SOURCE -Isrc $(LLHTTP_INCLUDE) \
	$(shell pkg-config --cflags $(LIBRARIES) 2>/dev/null)
COMPILE := $(CC) $(LANGUAGE) -pthread $(HARDENING) $(SANITIZER) $(CPPFLAGS) $(CFLAGS)
LINK := $(CC) -pthread -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(SANITIZER) \
	$(CFLAGS) $(LDFLAGS)
LIBS := $(shell pkg-config --libs $(LIBRARIES) 2>/dev/null) -lm $(LDLIBS)

# Files

PROGRAM := $(BUILD)/breakwater
OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard src/*/*.c src/*/*/*.c))
SUPPORT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/support/*.c))
UNIT ?= *
UNIT_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard $(UNIT:%=tests/unit/%_test.c)))
E2E ?= *
E2E_FILES := $(wildcard $(E2E:%=tests/e2e/%.test.mjs))
BENCH_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/*.c))
C_FILES = $(shell find src tests -name node_modules -prune -o -name '*.[ch]' -print | sort)
NODE_MODULES := tests/node_modules/.package-lock.json
WITH_PROGRAM := BREAKWATER=$(abspath $(PROGRAM)) $(FIXED_LAYOUT)
# For targets that call make again, once the packages are there to be found.
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# Building

.PHONY: all clean always
all: $(PROGRAM)

# Changes only when the flags do, and then everything is built again.
$(BUILD)/flags: export FLAGS := $(COMPILE) $(WARNINGS) $(LINK) $(LIBS)
$(BUILD)/flags: always
	@CC='$(CC)' .ci/packages check build
	@mkdir -p $(@D)
	@echo "$$FLAGS" | cmp -s - $@ || echo "$$FLAGS" >$@

# One short line for each step; V=1 shows the commands.
show = $(if $(V),,@echo '$(1) $@';)

$(PROGRAM): $(BUILD)/src/main.o $(OBJECTS) $(LLHTTP_OBJECTS)
	$(call show,link) $(LINK) -o $@ $^ $(LIBS)

$(BUILD)/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(call show,compile) $(COMPILE) $(WARNINGS) $(OPTIMISATION) -MMD -MP -c -o $@ $<

# Optimising a unit test takes longer than running it.
$(BUILD)/tests/unit/%_test.o: private OPTIMISATION := -O0 -U_FORTIFY_SOURCE

# The assembler embeds these, unseen by the compiler's list of dependencies.
$(BUILD)/src/admin/dashboard_page.o: $(wildcard src/admin/dashboard/*)

$(LLHTTP_OBJECTS): $(BUILD)/llhttp/%.o: $(BUILD)/flags
	@mkdir -p $(@D)
	$(call show,compile) $(COMPILE) -c -o $@ /usr/share/llhttp/$*.c

# A thin archive keeps paths, so two folders may each have a file of one name.
$(BUILD)/libtest.a: $(SUPPORT_OBJECTS) $(OBJECTS) $(LLHTTP_OBJECTS)
	@rm -f $@
	$(call show,archive) $(AR) rcsT $@ $^

$(BUILD)/tests/unit/%_test: $(BUILD)/tests/unit/%_test.o $(BUILD)/libtest.a
	$(call show,link) $(LINK) -o $@ $^ -lcmocka $(LIBS)

$(BENCH_PROGRAMS): %: %.o
	$(call show,link) $(LINK) -o $@ $^ $(LIBS)

$(NODE_MODULES): tests/package-lock.json
	@echo "Installing the tests' npm packages into tests/node_modules."
	cd tests && npm ci

clean:
	rm -rf $(BUILD)

-include $(patsubst %.o,%.d,$(BUILD)/src/main.o $(OBJECTS) $(SUPPORT_OBJECTS)) \
	$(addsuffix .d,$(UNIT_PROGRAMS) $(BENCH_PROGRAMS))

# Running

.PHONY: run demo screenshot bench soak
run:
	@.ci/packages install build
	@$(MAKE) $(PARALLEL) all
	exec $(PROGRAM) $(if $(CONFIG),-c '$(CONFIG)')

demo:
	@.ci/packages install build node
	@$(MAKE) $(PARALLEL) all $(NODE_MODULES)
	@$(WITH_PROGRAM) node tests/demo/demo.mjs

screenshot:
	@.ci/packages install build node test screenshot
	@$(MAKE) $(PARALLEL) all $(NODE_MODULES)
	@$(WITH_PROGRAM) node tests/demo/screenshot.mjs

bench:
	@.ci/packages install build node bench
	@$(MAKE) $(PARALLEL) all $(BENCH_PROGRAMS) $(NODE_MODULES)
	BENCH_BIN=$(abspath $(BUILD)/tests/bench) $(WITH_PROGRAM) node tests/bench/run.mjs $(BENCH)

soak:
	@$(MAKE) bench BENCH='--mixed-calls 1000000 mixed'

# Testing

UNIT_RUNS := $(UNIT_PROGRAMS:=.run)

.PHONY: test test-programs unit e2e $(UNIT_RUNS)
test:
	@.ci/packages install build node test
	@$(MAKE) $(PARALLEL) test-programs
	@$(MAKE) $(PARALLEL) --output-sync=target --keep-going unit
	@$(MAKE) e2e

test-programs: $(PROGRAM) $(UNIT_PROGRAMS) $(NODE_MODULES)

unit: $(UNIT_RUNS)
	$(if $^,,$(error No unit test is named "$(UNIT)"))

$(UNIT_RUNS): %.run: %
	@$(FIXED_LAYOUT) $<

# Node can hang on its way out (nodejs/node#47748, #54918), so it is told to leave, where it can be.
FORCE_EXIT = $(shell node --help | grep -o -e --test-force-exit)

# These tests often wait, so more files run at once than a small machine has cores. They trust only
# their own authority, and each Node would be slow to start if it read the machine's.
e2e: $(PROGRAM) $(NODE_MODULES)
	$(if $(E2E_FILES),,$(error No end-to-end test is named "$(E2E)"))
	@NODE_EXTRA_CA_CERTS= $(WITH_PROGRAM) node --test --test-reporter=spec --test-concurrency=5 \
		$(FORCE_EXIT) $(E2E_FILES)

# The copy that `make deb` builds from has no tests.
-include tests/fuzz/fuzz.mk tests/simulation/simulation.mk tests/limits/limits.mk \
	tests/coverage/coverage.mk

# Style

.PHONY: lint format tidy
lint:
	@.ci/packages install build node test lint
	@$(MAKE) $(NODE_MODULES)
	clang-format --dry-run --Werror $(C_FILES)
	.ci/check-includes
	shellcheck .ci/* tests/fuzz/run tests/simulation/sabotage completion/*.bash debian/*.prerm
	cd tests && npx eslint --max-warnings 0 .
	tests/node_modules/.bin/eslint -c tests/eslint.config.mjs --max-warnings 0 src/admin/dashboard
	cd tests && npx tsc && npx tsc -p ../src/admin/dashboard/jsconfig.json
	@$(MAKE) tidy

TIDY ?= $(filter %.c,$(C_FILES))
tidy:
	@echo clang-tidy
	@printf '%s\n' $(TIDY) | xargs -P $(shell nproc) -I {} \
		clang-tidy --quiet {} -- $(LANGUAGE) -fno-caret-diagnostics

format:
	clang-format -i $(C_FILES)

# Installing

.PHONY: install uninstall deb check-package
CONFIG_FOLDER := $(DESTDIR)$(SYSCONFDIR)/breakwater
SHARE := $(DESTDIR)$(PREFIX)/share

# SOURCE:PLACE, below PREFIX/share.
SHARED_FILES := man/breakwater.1:man/man1/breakwater.1 \
	man/breakwater.yaml.5:man/man5/breakwater.yaml.5 \
	completion/breakwater.bash:bash-completion/completions/breakwater \
	completion/breakwater.zsh:zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)/_breakwater \
	$(foreach file,README.md $(wildcard docs/* conf/*.yaml conf/*/*),$(file):doc/breakwater/$(file))
UNITS := breakwater.service breakwater.socket

install: $(PROGRAM)
	install -D -m 755 $(PROGRAM) '$(DESTDIR)$(BINDIR)/breakwater'
	[ -e '$(CONFIG_FOLDER)/breakwater.yaml' ] || \
		install -D -m 644 -t '$(CONFIG_FOLDER)' conf/breakwater.yaml
	[ -e '$(CONFIG_FOLDER)/environment' ] || install -m 600 -t '$(CONFIG_FOLDER)' conf/environment
	@for unit in $(UNITS); do \
		sed -e 's|/usr/local/bin/|$(BINDIR)/|g' -e 's|/etc/breakwater/|$(SYSCONFDIR)/breakwater/|g' \
			systemd/$$unit | install -D -m 644 /dev/stdin '$(DESTDIR)$(UNITDIR)'/$$unit || exit; \
	done
	@for file in $(SHARED_FILES); do \
		install -D -m 644 $${file%:*} '$(SHARE)'/$${file#*:} || exit; \
	done

uninstall:
	rm -f '$(DESTDIR)$(BINDIR)/breakwater' $(UNITS:%='$(DESTDIR)$(UNITDIR)'/%)
	@for file in $(SHARED_FILES); do rm -f '$(SHARE)'/$${file#*:}; done
	rm -rf '$(SHARE)/doc/breakwater'
	@echo 'The configuration stays in $(CONFIG_FOLDER)'

# dpkg-buildpackage writes into the source and beside it, so it gets a copy.
deb:
	@.ci/packages install build deb
	rm -rf $(BUILD)/deb
	mkdir -p $(BUILD)/deb/source
	cp -R Makefile README.md .ci completion conf debian docs man src systemd $(BUILD)/deb/source
	cd $(BUILD)/deb/source && env -i PATH="$$PATH" dpkg-buildpackage --build=binary --no-sign
	rm -rf $(BUILD)/deb/source
	@ls $(BUILD)/deb/breakwater_*.deb

check-package: deb
	@.ci/packages install node package
	PACKAGE_FOLDER=$(abspath $(BUILD)/deb) node --test --test-reporter=spec tests/package/*.test.mjs
