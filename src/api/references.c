/* Finds what the parts of a request refer to at a provider. */
#include "api/fields.h"
#include "api/made_up.h"

/* Each level passes over its part again, and no API nests its parts deeper than this. */
enum { DEEPEST_PART = 8 };

/* Only these are entered, which keeps out schemas, metadata and the arguments of tool calls. */
static const char *const lists[] = {"messages", "input",    "content",     "output",   "tools",
                                    "system",   "contents", "parts",       "requests", "skills",
                                    "items",    "files",    "attachments", NULL};
static const char *const holders[] = {
    "source",     "file",       "container",   "fileData",    "file_data", "content",
    "image_file", "fileSearch", "file_search", "environment", "params",    "input_image_mask",
    NULL};

static const char *const id_keys[] = {"file_id", "container", NULL};
static const char *const id_list_keys[] = {"file_ids", "vector_store_ids", "fileSearchStoreNames",
                                           "file_search_store_names", NULL};

static bool take_id(struct bytes value, char id[STATE_ID_SIZE])
{
    store_id(id, value);
    return text_length(value) > 0;
}

/* A Gemini file is ".../v1beta/files/NAME"; other addresses are open to any provider. */
static bool take_file_uri(struct bytes value, char id[STATE_ID_SIZE])
{
    enum { LONGEST_URI = 1024 };
    if (text_length(value) > LONGEST_URI)
        return false;
    struct buffer decoded = {0};
    scan_string_decode(value, &decoded);
    struct bytes uri = buffer_bytes(&decoded);
    const char *files = bytes_find(uri, BYTES("/files/"));
    if (files && bytes_find(uri, BYTES("generativelanguage.")))
        uri = bytes_skip(uri, (size_t)(files - uri.data) + 1);
    bool stored = bytes_starts_with(uri, "files/");
    if (stored && uri.len < STATE_ID_SIZE)
        bytes_store(id, STATE_ID_SIZE, uri);
    buffer_free(&decoded);
    return stored;
}

/* For another target, translation leaves out reasoning, and spells out the messages and calls that
 * it remembers. */
static bool take_item_reference(struct bytes value, char id[STATE_ID_SIZE])
{
    struct bytes text = scan_string_raw(value);
    for (const char *const *prefix = NAMES("rs_", "msg_", "fc_", "ctc_"); *prefix; prefix++)
        if (bytes_starts_with(text, *prefix))
            return false;
    return !id_is_made_up(text) && take_id(value, id);
}

static bool search_part(struct bytes part, bool is_item, int depth, char id[STATE_ID_SIZE]);

static bool search_member(struct bytes key, struct bytes value, int depth, char id[STATE_ID_SIZE])
{
    enum scan_kind kind = scan_kind(value);
    if (kind == SCAN_STRING && string_is_any(key, NAMES("fileUri", "file_uri")))
        return take_file_uri(value, id);
    if (kind == SCAN_STRING)
        return string_is_any(key, id_keys) && take_id(value, id);
    if (kind == SCAN_OBJECT)
        return string_is_any(key, holders) && search_part(value, false, depth + 1, id);
    if (string_is_any(key, id_list_keys))
        return take_id(scan_first_item(value), id);
    if (!string_is_any(key, lists))
        return false;
    bool are_items = depth == 0 && scan_string_is(key, "input");
    struct bytes part;
    for (struct scan_cursor walk = scan_array(value); scan_next_item(&walk, &part);)
        if (search_part(part, are_items, depth + 1, id))
            return true;
    return false;
}

/* is_item: it stands in the input of a Responses request. */
static bool search_part(struct bytes part, bool is_item, int depth, char id[STATE_ID_SIZE])
{
    if (depth > DEEPEST_PART)
        return false;
    struct bytes type = NO_BYTES;
    struct bytes own_id = NO_BYTES;
    struct bytes skill = NO_BYTES;
    bool has_role = false;
    struct bytes key;
    struct bytes value;
    for (struct scan_cursor walk = scan_object(part); scan_next_member(&walk, &key, &value);) {
        if (scan_string_is(key, "type"))
            type = value;
        else if (scan_string_is(key, "id"))
            own_id = value;
        else if (scan_string_is(key, "skill_id"))
            skill = value;
        else if (scan_string_is(key, "role"))
            has_role = !scan_is_empty(value);
        else if (search_member(key, value, depth, id))
            return true;
    }
    if (skill.len > 0 && !scan_string_is(type, "anthropic")) /* those are in every account */
        return take_id(skill, id);
    bool refers = scan_string_is(type, "item_reference") || (scan_is_empty(type) && !has_role);
    return is_item && refers && take_item_reference(own_id, id);
}

bool request_find_state(struct bytes body, char id[STATE_ID_SIZE])
{
    id[0] = '\0';
    return search_part(body, false, 0, id);
}
