BUILD ?= build
CFLAGS ?= -O2 -g
PACKAGES := libevent_core libcurl jansson yaml-0.1 openssl libxxhash
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
ALL_CFLAGS := -std=c17 -D_GNU_SOURCE -pthread -Isrc -I/usr/share/include/llhttp \
	$(shell pkg-config --cflags $(PACKAGES)) $(CFLAGS)
LIBS := $(shell pkg-config --libs $(PACKAGES)) -lm

SOURCES := $(wildcard src/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(addprefix $(BUILD)/llhttp/,api.o http.o llhttp.o)

$(BUILD)/breakwater: $(BUILD)/src/main.o $(OBJECTS)
	$(CC) $(ALL_CFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(WARNINGS) -MMD -MP -c -o $@ $<

$(BUILD)/llhttp/%.o: /usr/share/llhttp/%.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -c -o $@ $<

-include $(OBJECTS:.o=.d)
