#include "observe/alert_post.h"

#include "base/duration.h"
#include "base/emit.h"
#include "observe/describe.h"
#include "observe/printable.h"

enum {
    MOST_LINES = 15,
    /* With one more line, still below the 4,000 characters that Slack advises. */
    ENOUGH_TEXT = 2500,
    MOST_MEMBERS = 500,
};

/* As code. Slack reads &, < and > as markup even there, and other chat tools act on @channel. */
static void write_name(struct buffer *text, const char *name)
{
    struct buffer clean = {0};
    printable_append(&clean, bytes_of(name));
    buffer_append_char(text, '`');
    for (const char *letter = buffer_text(&clean); *letter; letter++) {
        const char *instead = *letter == '&'   ? "&amp;"
                              : *letter == '<' ? "&lt;"
                              : *letter == '>' ? "&gt;"
                              : *letter == '`' ? "'"
                              : *letter == '@' ? "\xEF\xBC\xA0" /* the full-width one */
                                               : NULL;
        buffer_append(text, instead ? bytes_of(instead) : (struct bytes){letter, 1});
    }
    buffer_append_char(text, '`');
    buffer_free(&clean);
}

static void write_line(struct buffer *text, const struct alert *alert)
{
    static const char *const words[] = {
        [TROUBLE_KEY_REFUSED] = "key refused",
        [TROUBLE_QUOTA_SPENT] = "quota spent",
        [TROUBLE_MODEL_RETIRED] = "model retired",
        [TROUBLE_BREAKER_OPEN] = "breaker open",
    };
    const struct sighting *sighting = &alert->sighting;
    const struct trouble *trouble = &sighting->trouble;
    buffer_printf(text, "Breakwater %s%s: %s at ", alert->told_firing ? "resolved" : "alert",
                  trouble->injected ? " (injected fault)" : "", words[trouble->kind]);
    write_name(text, sighting->upstream);
    if (sighting->key)
        buffer_printf(text, ", key %d of its pool", sighting->key);
    if (trouble->model[0]) {
        buffer_append_text(text, ", model ");
        write_name(text, trouble->model);
    }
    int64_t seconds = (alert->ended_ms - trouble->since_ms) / 1000;
    if (seconds > 0)
        buffer_printf(text, alert->told_firing ? ", after %s" : ", for %s",
                      duration_text(seconds * 1000).text);
    buffer_append_text(text, ".\n");
}

static void write_text(struct buffer *out, const struct alert_list *list)
{
    struct buffer text = {0};
    size_t shown = 0;
    while (shown < list->count && shown < MOST_LINES && text.len < ENOUGH_TEXT)
        write_line(&text, list->items[shown++]);
    size_t resolved = 0;
    for (size_t i = shown; i < list->count; i++)
        resolved += list->items[i]->told_firing;
    if (shown < list->count)
        buffer_printf(&text, "And %zu more: %zu firing, %zu resolved.", list->count - shown,
                      list->count - shown - resolved, resolved);
    emit_string(out, "text", bytes_trim(buffer_bytes(&text)));
    buffer_free(&text);
}

static void write_member(struct buffer *out, const struct alert *alert, int64_t to_wall_ms)
{
    const struct trouble *trouble = &alert->sighting.trouble;
    emit_open(out, NULL, '{');
    emit_text(out, "alert", trouble_kind_name(trouble->kind));
    emit_text(out, "state", alert->told_firing ? "resolved" : "firing");
    describe_time(out, (alert->told_firing ? alert->ended_ms : trouble->since_ms) + to_wall_ms);
    emit_text(out, "upstream", alert->sighting.upstream);
    emit_optional(out, "model", trouble->model);
    if (alert->sighting.key)
        emit_int(out, "key", alert->sighting.key);
    if (trouble->injected)
        emit_bool(out, "injected", true);
    emit_close(out, '}');
}

void alert_post_write(const struct alert_list *list, int64_t now_ms, int64_t wall_ms,
                      struct buffer *out)
{
    emit_open(out, NULL, '{');
    emit_text(out, "event", "alerts");
    write_text(out, list);
    /* Or Slack would fetch a model's name that looks like a URL. */
    emit_bool(out, "unfurl_links", false);
    emit_bool(out, "unfurl_media", false);
    emit_int(out, "count", (int64_t)list->count);
    emit_open(out, "alerts", '[');
    for (size_t i = 0; i < list->count && i < MOST_MEMBERS; i++)
        write_member(out, list->items[i], wall_ms - now_ms);
    emit_close(out, ']');
    emit_close(out, '}');
}
