#include "state/tables.h"

#include "base/alloc.h"

#include <assert.h>

/* A partial index is used only by a query that spells out its condition. */
#define IS_CHECKPOINT "kind = 2"
#define IS_RUNNING "state = 0"
#define DONE "2"
#define NEVER "9223372036854775807"
static_assert(RECORD_CHECKPOINT == 2 && RECORD_RUNNING == 0 && RECORD_DONE == 2, "as in the SQL");

#define ANSWER_COLUMNS "status, form, framing, degraded, upstream, headers, body"
#define ANSWER_TYPES \
    "status INT, form INT, framing INT, degraded INT, upstream TEXT, headers BLOB, body BLOB"
#define ANSWER_VALUES(answer, lines)                                                     \
    NUMBER((answer)->status), NUMBER((answer)->form), NUMBER((answer)->framing),         \
        NUMBER((answer)->degraded), TEXT((answer)->upstream), BLOB(buffer_bytes(lines)), \
        BLOB(held_bytes(&(answer)->body))
#define DIGEST(digest) BLOB(digest_bytes(digest))

/* Rows are appended in the order of arrival, so that a claim dirties only one page at a random
 * place, in the index of ids, however large the file is. */
const struct database_format STORE_FORMAT = {
    .application_id = 0x42725772,
    .version = 1,
    .schema =
        "CREATE TABLE records (number INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, kind INT,"
        " fingerprint BLOB, state INT, side_effect INT, status INT, claimed_ms INT,"
        " changed_ms INT, expires_ms INT, keep_ms INT, escalation TEXT, upstream TEXT,"
        " sent_key TEXT, place BLOB, evidence BLOB, request TEXT, session TEXT, caller TEXT);"
        "CREATE INDEX records_by_expiry ON records (expires_ms);"
        "CREATE INDEX records_by_escalation ON records (escalation) WHERE escalation IS NOT NULL;"
        "CREATE INDEX checkpoints ON records (session) WHERE " IS_CHECKPOINT ";"
        "CREATE INDEX repeatable_checkpoints ON records (expires_ms)"
        " WHERE " IS_CHECKPOINT " AND side_effect = 0;"
        "CREATE TABLE answers (record INTEGER PRIMARY KEY, " ANSWER_TYPES ");"
        "CREATE TRIGGER answer_follows_record AFTER DELETE ON records"
        " BEGIN DELETE FROM answers WHERE record = old.number; END;"
        "CREATE TABLE stale (number INTEGER PRIMARY KEY, id BLOB, variant BLOB NOT NULL UNIQUE,"
        " vary BLOB, stored_ms INT, expires_ms INT, " ANSWER_TYPES ");"
        "CREATE INDEX stale_by_id ON stale (id);"
        "CREATE INDEX stale_by_expiry ON stale (expires_ms);"
        "CREATE TABLE escalations (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, state INT,"
        " effect_unknown INT, verified INT, opened_ms INT, closed_ms INT, notice_due_ms INT,"
        " notices INT, error TEXT, summary TEXT, caller TEXT, tried TEXT);"
        "CREATE INDEX escalations_by_closing ON escalations (closed_ms);"
        "CREATE INDEX escalations_by_notice ON escalations (notice_due_ms);",
};

static void read_text(struct rows *rows, char *text, size_t size)
{
    bytes_store(text, size, rows_bytes(rows));
}

static int64_t read_ms(struct rows *rows)
{
    return rows_within(rows, -STORED_NUMBER_MAX, STORED_NUMBER_MAX);
}

static struct digest read_digest(struct rows *rows)
{
    struct digest digest = {0};
    struct bytes stored = rows_bytes(rows);
    if (stored.len == sizeof digest.bytes)
        memcpy(digest.bytes, stored.data, stored.len);
    return digest;
}

static struct buffer header_lines(const struct headers *headers)
{
    struct buffer lines = {0};
    for (size_t i = 0; i < headers->count; i++)
        buffer_printf(&lines, "%.*s:%.*s\n", BYTES_ARG(headers->items[i].name),
                      BYTES_ARG(headers->items[i].value));
    return lines;
}

static enum answer_found read_answer(struct rows *rows, struct stored_answer *answer)
{
    answer->status = (int)rows_number(rows);
    answer->form = (int)rows_number(rows);
    answer->framing = (int)rows_number(rows);
    answer->degraded = (unsigned)rows_number(rows);
    read_text(rows, answer->upstream, sizeof answer->upstream);
    struct headers borrowed = {0};
    for (struct bytes lines = rows_bytes(rows); lines.len > 0;) {
        struct bytes value = bytes_split(&lines, '\n');
        struct bytes name = bytes_split(&value, ':');
        headers_add(&borrowed, name, value);
    }
    bool readable = stored_answer_take_headers(answer, &borrowed);
    headers_free(&borrowed);
    if (!readable)
        return ANSWER_ABSENT;
    return held_append(&answer->body, rows_bytes(rows)) ? ANSWER_READ : ANSWER_OVER_BUDGET;
}

static bool records_get(void *db, const struct record_name *name, int64_t now_ms,
                        struct record *record)
{
    struct rows *rows = database_query(
        db,
        "SELECT fingerprint, state, side_effect, status, claimed_ms, changed_ms, expires_ms,"
        " keep_ms, escalation, upstream, sent_key, place, evidence FROM records"
        " WHERE id = ? AND expires_ms > ?",
        VALUES(DIGEST(&name->id), NUMBER(now_ms)));
    bool found = false;
    for (; rows_next(rows); found = true) {
        *record = (struct record){.name = *name, .fingerprint = read_digest(rows)};
        record->state = (enum record_state)rows_within(rows, 0, RECORD_DONE);
        record->side_effect = rows_number(rows);
        record->status = (int)rows_number(rows);
        record->claimed_ms = read_ms(rows);
        record->changed_ms = read_ms(rows);
        record->expires_ms = rows_number(rows);
        record->keep_ms = read_ms(rows);
        read_text(rows, record->escalation, sizeof record->escalation);
        read_text(rows, record->intent.upstream, sizeof record->intent.upstream);
        read_text(rows, record->intent.sent_key, sizeof record->intent.sent_key);
        record->intent.place = read_digest(rows);
        record->intent.evidence = read_digest(rows);
    }
    return found;
}

static void records_delete(void *db, const struct digest *id)
{
    database_run(db, "DELETE FROM records WHERE id = ?", VALUES(DIGEST(id)));
}

static void records_put(void *db, const struct record *record, const struct stored_answer *answer)
{
    size_t open_len = record->state == RECORD_DONE ? 0 : sizeof(struct digest);
    struct bytes place = bytes_take(digest_bytes(&record->intent.place), open_len);
    struct bytes evidence = bytes_take(digest_bytes(&record->intent.evidence), open_len);
    records_delete(db, &record->name.id);
    database_run(
        db, "INSERT INTO records VALUES (NULL, ?,?,?,?,?,?,?,?,?,?, nullif(?, ''), ?,?,?,?,?,?,?)",
        VALUES(DIGEST(&record->name.id), NUMBER(record->name.kind), DIGEST(&record->fingerprint),
               NUMBER(record->state), NUMBER(record->side_effect), NUMBER(record->status),
               NUMBER(record->claimed_ms), NUMBER(record->changed_ms), NUMBER(record->expires_ms),
               NUMBER(record->keep_ms), TEXT(record->escalation), TEXT(record->intent.upstream),
               TEXT(record->intent.sent_key), BLOB(place), BLOB(evidence), TEXT(record->request),
               TEXT(record->session), TEXT(record->caller)));
    if (!answer)
        return;
    struct buffer lines = header_lines(&answer->headers);
    database_run(db, "INSERT INTO answers VALUES (last_insert_rowid(), ?,?,?,?,?,?,?)",
                 VALUES(ANSWER_VALUES(answer, &lines)));
    buffer_free(&lines);
}

static void records_redirect(void *db, const struct digest *id, const struct intent *intent)
{
    database_run(db,
                 "UPDATE records SET upstream = ?, sent_key = ?, place = ?, evidence = ?"
                 " WHERE id = ? AND state != " DONE,
                 VALUES(TEXT(intent->upstream), TEXT(intent->sent_key), DIGEST(&intent->place),
                        DIGEST(&intent->evidence), DIGEST(id)));
}

static enum answer_found records_get_answer(void *db, const struct digest *id,
                                            struct stored_answer *answer)
{
    struct rows *rows = database_query(db,
                                       "SELECT " ANSWER_COLUMNS " FROM answers"
                                       " WHERE record = (SELECT number FROM records WHERE id = ?)",
                                       VALUES(DIGEST(id)));
    enum answer_found found = ANSWER_ABSENT;
    while (rows_next(rows))
        found = read_answer(rows, answer);
    return found;
}

static void records_mark_done(void *db, const char *escalation, int64_t now_ms,
                              const struct stored_answer *answer)
{
    if (answer) {
        struct buffer lines = header_lines(&answer->headers);
        database_run(
            db,
            "INSERT INTO answers SELECT number, ?,?,?,?,?,?,? FROM records WHERE escalation = ?",
            VALUES(ANSWER_VALUES(answer, &lines), TEXT(escalation)));
        buffer_free(&lines);
    }
    database_run(db,
                 "UPDATE records SET state = " DONE ", escalation = NULL, changed_ms = ?1,"
                 " expires_ms = ?1 + keep_ms, status = ?2 WHERE escalation = ?3",
                 VALUES(NUMBER(now_ms), NUMBER(answer ? answer->status : 0), TEXT(escalation)));
}

static void records_free(void *db, const char *escalation)
{
    database_run(db, "DELETE FROM records WHERE escalation = ?", VALUES(TEXT(escalation)));
}

static void records_start_expiry(void *db, const char *escalation, int64_t now_ms)
{
    database_run(db, "UPDATE records SET expires_ms = ? + keep_ms WHERE escalation = ?",
                 VALUES(NUMBER(now_ms), TEXT(escalation)));
}

struct running_record *records_running(struct database *db, size_t *count)
{
    struct rows *rows =
        database_query(db,
                       "SELECT id, request, upstream, caller FROM records"
                       " WHERE expires_ms = " NEVER " AND " IS_RUNNING " ORDER BY request",
                       NULL);
    struct running_record *records = NULL;
    for (*count = 0; rows_next(rows); ++*count) {
        records = alloc_resize(records, *count + 1, sizeof *records);
        struct running_record *record = &records[*count];
        record->id = read_digest(rows);
        read_text(rows, record->request, sizeof record->request);
        read_text(rows, record->upstream, sizeof record->upstream);
        record->caller = bytes_copy(rows_bytes(rows));
    }
    return records;
}

void records_mark_unknown(struct database *db, const struct digest *id, const char *escalation,
                          int64_t now_ms)
{
    database_run(db, "UPDATE records SET state = ?, escalation = ?, changed_ms = ? WHERE id = ?",
                 VALUES(NUMBER(RECORD_UNKNOWN), TEXT(escalation), NUMBER(now_ms), DIGEST(id)));
}

#define OF_SESSION " FROM records WHERE " IS_CHECKPOINT " AND session = ?"

static int64_t checkpoints_forget(void *db, const char *session)
{
    return database_run(db, "DELETE" OF_SESSION " AND state = " DONE, VALUES(TEXT(session)));
}

static void checkpoints_find(void *db, const char *session, int64_t now_ms,
                             struct session_search *search)
{
    search->total = database_number(db, "SELECT count(*)" OF_SESSION " AND expires_ms > ?",
                                    VALUES(TEXT(session), NUMBER(now_ms)));
    int64_t shown = earlier(search->total, SESSION_MAX_SHOWN);
    if (shown == 0)
        return;
    search->checkpoints = alloc_zeroed((size_t)shown, sizeof *search->checkpoints);
    struct rows *rows = database_query(
        db,
        "SELECT caller, state, side_effect, status, claimed_ms, escalation" OF_SESSION
        " AND expires_ms > ? ORDER BY number LIMIT ?",
        VALUES(TEXT(session), NUMBER(now_ms), NUMBER(shown)));
    while (rows_next(rows)) {
        struct checkpoint *checkpoint = &search->checkpoints[search->count++];
        checkpoint->caller = bytes_copy(rows_bytes(rows));
        checkpoint->settled = rows_number(rows) == RECORD_DONE;
        checkpoint->side_effect = rows_number(rows);
        checkpoint->status = (int)rows_number(rows);
        checkpoint->claimed_ms = read_ms(rows);
        read_text(rows, checkpoint->escalation, sizeof checkpoint->escalation);
    }
}

static void escalations_put(void *db, const struct escalation_record *record)
{
    database_run(db,
                 "INSERT INTO escalations VALUES (NULL, ?,?,?,?,?,?,?,?,?,?,?,?)"
                 " ON CONFLICT (id) DO UPDATE SET state = ?2, verified = ?4, closed_ms = ?6",
                 VALUES(TEXT(record->id), NUMBER(record->state), NUMBER(record->effect_unknown),
                        NUMBER(record->verified), NUMBER(record->opened_ms),
                        NUMBER(record->closed_ms), NUMBER(record->notice_due_ms),
                        NUMBER(record->notices), TEXT(record->error), TEXT(record->summary),
                        TEXT(record->caller), TEXT(record->tried)));
}

#define ESCALATIONS(which) "SELECT * FROM escalations " which " LIMIT ?2"

static void escalations_find(void *db, enum escalation_filter filter, const char *id, int64_t limit,
                             struct escalation_list *found)
{
    static const char *const queries[] = {
        [FIND_OPEN] = ESCALATIONS("WHERE closed_ms = " NEVER " ORDER BY number DESC"),
        [FIND_CLOSED] = ESCALATIONS("WHERE state != 0 ORDER BY number DESC"),
        [FIND_ALL] = ESCALATIONS("ORDER BY number DESC"),
        [FIND_BY_ID] = ESCALATIONS("WHERE id = ?1"),
        [FIND_UNPOSTED] = ESCALATIONS("WHERE notice_due_ms < " NEVER " ORDER BY notice_due_ms"),
    };
    struct rows *rows = database_query(db, queries[filter], VALUES(TEXT(id), NUMBER(limit)));
    while (rows_next(rows)) {
        found->items = alloc_resize(found->items, found->count + 1, sizeof *found->items);
        struct escalation_record *record = &found->items[found->count++];
        rows_number(rows);
        read_text(rows, record->id, sizeof record->id);
        record->state = (enum escalation_state)rows_within(rows, 0, ESCALATION_DISMISSED);
        record->effect_unknown = rows_number(rows);
        record->verified = rows_number(rows);
        record->opened_ms = rows_within(rows, 0, STORED_NUMBER_MAX);
        record->closed_ms = rows_within(rows, 0, NEVER_MS);
        record->notice_due_ms = rows_within(rows, 0, NEVER_MS);
        record->notices = rows_within(rows, 0, INT32_MAX);
        record->error = bytes_copy(rows_bytes(rows));
        record->summary = bytes_copy(rows_bytes(rows));
        record->caller = bytes_copy(rows_bytes(rows));
        record->tried = bytes_copy(rows_bytes(rows));
    }
}

static void escalations_note_notice(void *db, const char *id, int64_t next_due_ms)
{
    database_run(db, "UPDATE escalations SET notices = notices + 1, notice_due_ms = ? WHERE id = ?",
                 VALUES(NUMBER(next_due_ms), TEXT(id)));
}

int64_t escalations_count_open(struct database *db)
{
    return database_number(db, "SELECT count(*) FROM escalations WHERE closed_ms = " NEVER, NULL);
}

static void stale_put(void *db, const struct stale_name *name, const struct stored_answer *answer,
                      int64_t now_ms, int64_t keep_ms)
{
    struct buffer lines = header_lines(&answer->headers);
    database_run(db, "REPLACE INTO stale VALUES (NULL, ?,?,?,?,?, ?,?,?,?,?,?,?)",
                 VALUES(DIGEST(&name->id), DIGEST(&name->variant), BLOB(buffer_bytes(&name->vary)),
                        NUMBER(now_ms), NUMBER(now_ms + keep_ms), ANSWER_VALUES(answer, &lines)));
    buffer_free(&lines);
}

static void stale_get_vary(void *db, struct stale_name *name)
{
    struct rows *rows =
        database_query(db, "SELECT vary FROM stale WHERE id = ? ORDER BY number DESC LIMIT 1",
                       VALUES(DIGEST(&name->id)));
    while (rows_next(rows))
        buffer_append(&name->vary, rows_bytes(rows));
}

static enum answer_found stale_get(void *db, const struct stale_name *name, int64_t now_ms,
                                   int64_t max_age_ms, struct stored_answer *answer)
{
    struct rows *rows =
        database_query(db,
                       "SELECT max(0, ?2 - stored_ms), " ANSWER_COLUMNS " FROM stale"
                       " WHERE variant = ?1 AND expires_ms > ?2 AND ?2 - stored_ms <= ?3",
                       VALUES(DIGEST(&name->variant), NUMBER(now_ms), NUMBER(max_age_ms)));
    enum answer_found found = ANSWER_ABSENT;
    while (rows_next(rows)) {
        answer->age_ms = rows_number(rows);
        found = read_answer(rows, answer);
    }
    return found;
}

const struct tables FILE_TABLES = {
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
    .escalations_put = escalations_put,
    .escalations_find = escalations_find,
    .escalations_note_notice = escalations_note_notice,
    .stale_put = stale_put,
    .stale_get_vary = stale_get_vary,
    .stale_get = stale_get,
};

void daily_prepare(struct database *db, int64_t today)
{
    database_run(db,
                 "CREATE TABLE IF NOT EXISTS daily_tokens (day INT, tenant TEXT, tokens INT,"
                 " PRIMARY KEY (day, tenant)) WITHOUT ROWID",
                 NULL);
    database_run(db, "DELETE FROM daily_tokens WHERE day < ?", VALUES(NUMBER(today)));
}

void daily_add(struct database *db, const struct daily_tokens *row)
{
    database_run(db,
                 "INSERT INTO daily_tokens VALUES (?1, ?2, ?3)"
                 " ON CONFLICT (day, tenant) DO UPDATE SET tokens = tokens + ?3",
                 VALUES(NUMBER(row->day), TEXT(row->tenant), NUMBER(row->tokens)));
}

struct daily_tokens *daily_read(struct database *db, int64_t day, size_t *count)
{
    struct rows *rows = database_query(db, "SELECT tenant, tokens FROM daily_tokens WHERE day = ?",
                                       VALUES(NUMBER(day)));
    struct daily_tokens *found = NULL;
    for (*count = 0; rows_next(rows); ++*count) {
        if ((*count & (*count + 1)) == 0)
            found = alloc_resize(found, 2 * *count + 1, sizeof *found);
        found[*count] = (struct daily_tokens){.day = day};
        read_text(rows, found[*count].tenant, NAME_SIZE);
        /* Upstreams said how many, so no number shows damage. */
        found[*count].tokens = later(0, earlier(rows_number(rows), STORED_NUMBER_MAX));
    }
    return found;
}

#define SWEEP(table, which) \
    "DELETE FROM " table " WHERE rowid IN (SELECT rowid FROM " table " " which " LIMIT ?2)"
#define EXPIRED "expires_ms <= ?1 ORDER BY expires_ms"

int64_t tables_sweep(struct database *db, enum litter litter, int64_t until_ms, int64_t limit)
{
    static const char *const sweeps[] = {
        [LITTER_EXPIRED_RECORDS] = SWEEP("records", "WHERE " EXPIRED),
        [LITTER_STALE_ANSWERS] = SWEEP("stale", "WHERE " EXPIRED),
        [LITTER_CLOSED_ESCALATIONS] =
            SWEEP("escalations", "WHERE closed_ms <= ?1 AND NOT EXISTS (SELECT 1 FROM records"
                                 " WHERE escalation = escalations.id) ORDER BY closed_ms"),
        [LITTER_REPEATABLE_CHECKPOINTS] =
            SWEEP("records", "WHERE " IS_CHECKPOINT " AND side_effect = 0 AND " EXPIRED),
        [LITTER_ANSWERS] = SWEEP("answers", "ORDER BY record"),
    };
    return database_run(db, sweeps[litter], VALUES(NUMBER(until_ms), NUMBER(limit)));
}
