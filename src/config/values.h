/* values.h: the types that settings have, and what their readers share. */
#pragma once
#include "config/loader.h"
#include "config/settings.h"

/* One value on its way into a field. */
struct input {
    struct loader *loader;
    const struct setting *setting;
    const struct node *node;
    int line;
    const char *text; /* a scalar's: expanded, trimmed, not empty; valid until loading ends */
};

/* Adds "SETTING: message" as a problem, and returns false. */
bool input_refuse(const struct input *input, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The value for a message, as the file has it: what a variable holds is never shown. */
struct shown input_shown(const struct input *input);

/* Sets input->text, which may come out empty. False after a problem. */
bool input_expand(struct input *input);

/* The same setting, for a part of its value. */
struct input input_part(const struct input *input, const struct member *member);

/* The items of a list; any other node stands for a list of itself, and null for an empty one. */
size_t input_item_count(const struct input *input);
struct input input_item(const struct input *input, size_t index);

/* input_expand for a part that must not be empty, nor several with commas between. */
bool input_expand_item(struct input *item);

/* Whether it is a mapping; if not, the problem shows the example. */
bool input_is_mapping(const struct input *input, const char *example);

/* Stores a copy of input->text in a const char * field, and returns true. */
bool input_keep(const struct input *input, void *field);

/* The place of input->text among the setting's choices, or -1 after a problem. */
int input_choice(const struct input *input);

/* Appends the value as compact JSON. False after a problem. */
bool input_write_json(const struct input *input, struct buffer *out);

/* values_number.c */
extern const struct value_type type_duration, type_hedge, type_size, type_count, type_limit,
    type_number, type_percentage;

/* values_word.c */
extern const struct value_type type_bool, type_forwarding, type_choice, type_choice_set, type_text,
    type_texts, type_prose, type_route_name, type_statuses;

/* values_http.c */
extern const struct value_type type_header_name, type_header_names, type_headers, type_parameter,
    type_route_path, type_target_path, type_probe_path;

/* values_contract.c */
extern const struct value_type type_match, type_pointer, type_conditions, type_repeat, type_dedupe,
    type_lifetime, type_url_template, type_json_template, type_tool_names;

/* With their subjects: address.c, base_url.c, files.c, json.c, presets.c, proxy.c, schemas.c,
 * upstreams.c */
extern const struct value_type type_address, type_host, type_origins, type_file, type_secret,
    type_secrets, type_json_fields, type_field_names, type_preset, type_proxy, type_schema,
    type_prices;

/* Left to the reader of the enclosing mapping. */
extern const struct value_type type_mapping, type_list, type_url, type_reference;

/* Whether name fits NAME_SIZE, and has only letters, digits and the characters in others. */
bool name_is_valid(const char *name, const char *others);

/* Reads a decimal number, and leaves what follows it in *unit. */
bool decimal_parse(const char *text, double *number, struct bytes *unit);

/* "64KiB", "10MB", "200". The result may be negative or huge. */
bool size_parse(const char *text, double *bytes);

/* False when text is none of the words for true or false. */
bool bool_parse(const char *text, bool *value);
