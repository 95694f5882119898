/* Records, their answers, sessions and stale answers, as keys in Redis. It decides nothing. */
#include "base/alloc.h"
#include "state/batch_scripts.h"
#include "state/packing.h"
#include "state/shared.h"

#include <assert.h>
#include <stdio.h>

struct key key_of(const char *kind, const struct digest *id)
{
    static const char digits[] = "0123456789abcdef";
    struct key key = {0};
    char *at = key.text + snprintf(key.text, sizeof key.text - 2 * sizeof id->bytes, "%s:", kind);
    for (size_t i = 0; i < sizeof id->bytes; i++) {
        *at++ = digits[id->bytes[i] >> 4];
        *at++ = digits[id->bytes[i] & 15];
    }
    return key;
}

static struct key session_key(const char *session)
{
    struct digester *digester = digester_new();
    digester_add(digester, bytes_of(session));
    struct digest id = digester_finish(digester);
    return key_of("session", &id);
}

static void pack_record(struct packer *packer, struct record *record)
{
    record->state = (enum record_state)pack_within(packer, record->state, 0, RECORD_DONE);
    record->name.kind =
        (enum record_kind)pack_within(packer, record->name.kind, 0, RECORD_CHECKPOINT);
    pack_digest(packer, &record->fingerprint);
    record->side_effect = pack_number(packer, record->side_effect);
    record->status = (int)pack_number(packer, record->status);
    record->claimed_ms = pack_ms(packer, record->claimed_ms);
    record->changed_ms = pack_ms(packer, record->changed_ms);
    record->expires_ms = pack_number(packer, record->expires_ms);
    record->keep_ms = pack_ms(packer, record->keep_ms);
    record->session = pack_text(packer, record->session);
    record->caller = pack_text(packer, record->caller);
    if (record->state == RECORD_DONE)
        return;
    pack_array(packer, record->escalation, sizeof record->escalation);
    pack_array(packer, record->sender, sizeof record->sender);
    record->busy_until_ms = pack_ms(packer, record->busy_until_ms);
    pack_array(packer, record->intent.upstream, sizeof record->intent.upstream);
    pack_array(packer, record->intent.sent_key, sizeof record->intent.sent_key);
    pack_digest(packer, &record->intent.place);
    pack_digest(packer, &record->intent.evidence);
    record->intent.attempt_ms = pack_ms(packer, record->intent.attempt_ms);
}

static void put_answer(struct batch *batch, struct key key, const struct stored_answer *answer,
                       int64_t now_ms, int64_t expires_ms)
{
    struct packer packer = packer_for('a');
    const int64_t numbers[] = {now_ms,          answer->status,   answer->form,
                               answer->framing, answer->degraded, (int64_t)answer->headers.count};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        pack_number(&packer, numbers[i]);
    for (size_t i = 0; i < answer->headers.count; i++) {
        pack_bytes(&packer, answer->headers.items[i].name);
        pack_bytes(&packer, answer->headers.items[i].value);
    }
    pack_text(&packer, answer->upstream);
    pack_bytes(&packer, held_bytes(&answer->body));
    batch_set(batch, key, packer_finish(&packer), expires_ms);
    buffer_free(&packer.out);
}

/* One that cannot be read counts as not kept. */
static enum answer_found get_answer(struct batch *batch, struct key key, int64_t max_age_ms,
                                    struct stored_answer *answer)
{
    struct packer packer = packer_of('a', batch_peek(batch, key));
    int64_t age_ms = later(0, batch_now_ms(batch) - pack_ms(&packer, 0));
    if (packer.problem || age_ms > max_age_ms)
        return ANSWER_ABSENT;
    answer->age_ms = age_ms;
    answer->status = (int)pack_number(&packer, 0);
    answer->form = (int)pack_number(&packer, 0);
    answer->framing = (int)pack_number(&packer, 0);
    answer->degraded = (unsigned)pack_number(&packer, 0);
    struct headers borrowed = {0};
    for (int64_t left = pack_number(&packer, 0); left > 0 && !packer.problem; left--) {
        struct bytes name = pack_bytes(&packer, NO_BYTES);
        headers_add(&borrowed, name, pack_bytes(&packer, NO_BYTES));
    }
    pack_array(&packer, answer->upstream, sizeof answer->upstream);
    struct bytes body = pack_bytes(&packer, NO_BYTES);
    bool readable = !packer.problem && stored_answer_take_headers(answer, &borrowed);
    headers_free(&borrowed);
    if (!readable)
        return ANSWER_ABSENT;
    return held_append(&answer->body, body) ? ANSWER_READ : ANSWER_OVER_BUDGET;
}

void shared_want_record(struct batch *batch, const struct digest *id, bool with_answer)
{
    batch_want(batch, key_of("record", id));
    if (with_answer)
        batch_want(batch, key_of("answer", id));
}

bool shared_get_record(struct batch *batch, const struct digest *id, struct record *record)
{
    struct bytes value = batch_get(batch, key_of("record", id));
    if (value.len == 0)
        return false;
    struct packer packer = packer_of('r', value);
    *record = (struct record){.name.id = *id};
    pack_record(&packer, record);
    if (packer.problem)
        batch_refuse(batch, packer.problem);
    return !packer.problem;
}

void shared_put_record(struct batch *batch, const struct record *record)
{
    const struct digest *id = &record->name.id;
    struct record copy = *record;
    struct packer packer = packer_for('r');
    pack_record(&packer, &copy);
    batch_set(batch, key_of("record", id), packer_finish(&packer), record->expires_ms);
    buffer_free(&packer.out);
    if (record->escalation[0])
        shared_block(batch, record->escalation, id, record->expires_ms);
    if (record->name.kind == RECORD_CHECKPOINT) {
        struct key session = session_key(record->session);
        batch_rank(batch, session, digest_bytes(id), batch_next_rank(batch));
        batch_rank_until(batch, session, digest_bytes(id), record->expires_ms);
    }
}

/* Redis itself drops what has expired. */
static bool records_get(void *db, const struct record_name *name, int64_t now_ms,
                        struct record *record)
{
    (void)now_ms;
    bool found = shared_get_record(db, &name->id, record);
    record->name = *name;
    return found;
}

static void records_put(void *db, const struct record *record, const struct stored_answer *answer)
{
    struct key key = key_of("answer", &record->name.id);
    shared_put_record(db, record);
    if (answer)
        put_answer(db, key, answer, record->changed_ms, record->expires_ms);
    else
        batch_delete(db, key);
}

static void records_delete(void *db, const struct digest *id)
{
    struct record record;
    if (!shared_get_record(db, id, &record))
        return;
    batch_delete(db, key_of("record", id));
    batch_delete(db, key_of("answer", id));
    if (record.name.kind == RECORD_CHECKPOINT)
        batch_unrank(db, session_key(record.session), digest_bytes(id));
}

static void records_redirect(void *db, const struct digest *id, const struct intent *intent)
{
    struct record record;
    if (!shared_get_record(db, id, &record) || record.state == RECORD_DONE)
        return;
    record.intent = *intent;
    shared_put_record(db, &record);
}

static enum answer_found records_get_answer(void *db, const struct digest *id,
                                            struct stored_answer *answer)
{
    return get_answer(db, key_of("answer", id), NEVER_MS, answer);
}

static void records_mark_done(void *db, const char *escalation, int64_t now_ms,
                              const struct stored_answer *answer)
{
    struct bytes ids;
    struct record record;
    for (shared_blocked(db, escalation, &ids);
         shared_next_blocked(db, escalation, &ids, &record);) {
        record.state = RECORD_DONE;
        record.escalation[0] = '\0';
        record.changed_ms = now_ms;
        record.expires_ms = now_ms + record.keep_ms;
        /* Each has a copy of its own, and there may be a thousand. */
        const struct stored_answer *kept = batch_is_heavy(db) ? NULL : answer;
        record.status = answer ? answer->status : 0;
        records_put(db, &record, kept);
    }
}

static void records_free(void *db, const char *escalation)
{
    struct bytes ids;
    struct record record;
    for (shared_blocked(db, escalation, &ids); shared_next_blocked(db, escalation, &ids, &record);)
        records_delete(db, &record.name.id);
}

static void records_start_expiry(void *db, const char *escalation, int64_t now_ms)
{
    struct bytes ids;
    struct record record;
    for (shared_blocked(db, escalation, &ids);
         shared_next_blocked(db, escalation, &ids, &record);) {
        record.expires_ms = now_ms + record.keep_ms;
        shared_put_record(db, &record);
    }
}

/* ARGV: the session, and how many of its first members are known to stay. A page at a time, so that
 * a long session does not hold Redis up. The reply: how many went, stay, and were looked at. */
static const char FORGET[] = BATCH_LUA
    "local index, gone, staying = sorted(base .. ARGV[1]), 0, tonumber(ARGV[2])\n"
    "local page = redis.call('ZRANGE', index, staying, staying + 499)\n"
    "for _, id in ipairs(page) do\n"
    "  local name = id:gsub('.', function(byte) return string.format('%02x', byte:byte()) end)\n"
    "  local record = value(base .. 'record:' .. name)\n"
    "  if record:sub(1, 4) == 'BW\\1r' and record:byte(20) == 2 then\n"
    "    redis.call('DEL', base .. 'record:' .. name, base .. 'answer:' .. name)\n"
    "    unrank(index, id)\n"
    "    gone = gone + 1\n"
    "  else\n"
    "    staying = staying + 1\n"
    "  end\n"
    "end\n"
    "return {gone, staying, #page}";
static_assert(PACKED_HEAD_SIZE + 8 == 20 && RECORD_DONE == 2, "as in the script");

struct forgetting {
    int64_t gone;
    int64_t staying;
    bool has_more;
};

static void read_forgotten(void *context, const struct redis_reply *reply)
{
    struct forgetting *forgetting = context;
    forgetting->gone += redis_int(redis_item(reply, 0), 0);
    forgetting->staying = redis_int(redis_item(reply, 1), 0);
    forgetting->has_more = redis_int(redis_item(reply, 2), 0) > 0;
}

static int64_t checkpoints_forget(void *db, const char *session)
{
    struct forgetting forgetting = {.has_more = true};
    while (forgetting.has_more && !batch_problem(db)) {
        struct redis_args args = {0};
        redis_add_text(&args, session_key(session).text);
        redis_add_int(&args, forgetting.staying);
        batch_eval(db, FORGET, &args, read_forgotten, &forgetting);
    }
    return forgetting.gone;
}

static struct key listed_record(const struct listed *listed)
{
    struct digest id = {0};
    if (listed->member.len == sizeof id.bytes)
        memcpy(id.bytes, listed->member.data, sizeof id.bytes);
    return key_of("record", &id);
}

static void checkpoints_find(void *db, const char *session, int64_t now_ms,
                             struct session_search *search)
{
    (void)now_ms;
    struct listing listing = batch_list(db, session_key(session), SESSION_MAX_SHOWN);
    search->total = listing.total;
    if (listing.count == 0)
        return;
    for (size_t i = 0; i < listing.count; i++)
        batch_want(db, listed_record(&listing.items[i]));
    search->checkpoints = alloc_zeroed(listing.count, sizeof *search->checkpoints);
    for (size_t i = 0; i < listing.count; i++) {
        struct packer packer = packer_of('r', batch_peek(db, listed_record(&listing.items[i])));
        struct record record = {0};
        pack_record(&packer, &record);
        if (packer.problem)
            continue;
        struct checkpoint *checkpoint = &search->checkpoints[search->count++];
        *checkpoint = (struct checkpoint){
            .caller = bytes_copy(bytes_of(record.caller)),
            .settled = record.state == RECORD_DONE,
            .side_effect = record.side_effect,
            .status = record.status,
            .claimed_ms = record.claimed_ms,
        };
        memcpy(checkpoint->escalation, record.escalation, sizeof checkpoint->escalation);
    }
}

static void stale_put(void *db, const struct stale_name *name, const struct stored_answer *answer,
                      int64_t now_ms, int64_t keep_ms)
{
    struct packer packer = packer_for('v');
    pack_bytes(&packer, buffer_bytes(&name->vary));
    batch_set(db, key_of("vary", &name->id), packer_finish(&packer), now_ms + keep_ms);
    buffer_free(&packer.out);
    put_answer(db, key_of("stale", &name->variant), answer, now_ms, now_ms + keep_ms);
}

static void stale_get_vary(void *db, struct stale_name *name)
{
    struct packer packer = packer_of('v', batch_peek(db, key_of("vary", &name->id)));
    buffer_append(&name->vary, pack_bytes(&packer, NO_BYTES));
}

static enum answer_found stale_get(void *db, const struct stale_name *name, int64_t now_ms,
                                   int64_t max_age_ms, struct stored_answer *answer)
{
    (void)now_ms;
    return get_answer(db, key_of("stale", &name->variant), max_age_ms, answer);
}

const struct tables SHARED_TABLES = {
    .records_get = records_get,
    .records_put = records_put,
    .records_delete = records_delete,
    .records_redirect = records_redirect,
    .records_get_answer = records_get_answer,
    .records_mark_done = records_mark_done,
    .records_free = records_free,
    .records_start_expiry = records_start_expiry,
    .checkpoints_forget = checkpoints_forget,
    .checkpoints_find = checkpoints_find,
    .escalations_put = shared_put_escalation,
    .escalations_find = shared_find_escalations,
    .escalations_note_notice = shared_note_notice,
    .stale_put = stale_put,
    .stale_get_vary = stale_get_vary,
    .stale_get = stale_get,
};
