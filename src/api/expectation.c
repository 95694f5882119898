#include "api/expectation.h"

#include "api/fields.h"

struct bytes request_prefill(enum dialect dialect, struct bytes body)
{
    enum { MESSAGES, CONTINUES, ALL };
    struct bytes field[ALL];
    if (dialect == DIALECT_RESPONSES)
        return NO_BYTES;
    scan_members(body, NAMES("messages", "continue_final_message"), ALL, field);
    struct bytes last = NO_BYTES;
    struct bytes message;
    for (struct scan_cursor walk = scan_array(field[MESSAGES]); scan_next_item(&walk, &message);)
        last = message;
    bool continued = dialect == DIALECT_MESSAGES || scan_is_true(field[CONTINUES]) ||
                     scan_is_true(scan_member(last, "prefix"));
    return continued && scan_string_is(scan_member(last, "role"), "assistant") ? last : NO_BYTES;
}

struct expectation expectation_read(enum dialect dialect, struct bytes body)
{
    enum { TOOLS, CHOICE, RESPONSE_FORMAT, TEXT, CONFIG, OUTPUT_FORMAT, PROMPT, THREAD, ALL };
    static const char *const names[ALL] = {"tools",  "tool_choice",   "response_format",
                                           "text",   "output_config", "output_format",
                                           "prompt", "thread"};
    struct expectation expected = {.dialect = dialect, .body = body};
    struct bytes field[ALL];
    bool known =
        dialect == DIALECT_CHAT || dialect == DIALECT_RESPONSES || dialect == DIALECT_MESSAGES;
    if (!known || scan_members(body, names, ALL, field) != SCAN_OK)
        return expected;
    if (scan_first_item(field[TOOLS]).len > 0) {
        expected.tools = field[TOOLS];
        expected.tool_choice = field[CHOICE];
    }
    expected.stored_tools = !scan_is_empty(field[PROMPT]) ||
                            scan_string_is(scan_member(field[THREAD], "type"), "continue");

    struct bytes format = field[RESPONSE_FORMAT];
    if (dialect != DIALECT_CHAT)
        format = scan_member(field[dialect == DIALECT_RESPONSES ? TEXT : CONFIG], "format");
    if (dialect == DIALECT_MESSAGES && scan_is_empty(format))
        format = field[OUTPUT_FORMAT];
    /* After a prefill, the answer is only the rest of the JSON. */
    expected.json =
        string_is_any(scan_member(format, "type"), NAMES("json_object", "json_schema")) &&
        request_prefill(dialect, body).len == 0;
    if (dialect == DIALECT_CHAT)
        format = scan_member(format, "json_schema");
    expected.schema = scan_member(format, "schema");
    return expected;
}
