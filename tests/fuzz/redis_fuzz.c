/* What is read back from Redis. The one part is lines: with the choice 0, news from other replicas;
 * otherwise the fields of a stored value, which is packed here so that its checksum is right. */
#include "call/call.h"
#include "observe/escalation.h"
#include "state/packing.h"
#include "state/sessions.h"
#include "state/shared.h"
#include "state/sharing.h"
#include "support/files.h"
#include "support/fuzz.h"

enum { NOW_MS = 1000000 };

static const char CONFIG[] = "upstreams:\n"
                             "  a: {url: 'http://127.0.0.1:1', api: openai, throttle: {rpm: 60}}\n"
                             "  b: {url: 'http://127.0.0.1:2', api: http}\n"
                             "budget: {session_tokens: 1000, tpm: 1000}\n"
                             "tenants:\n"
                             "  t: {rpm: 10, tpm: 1000, tokens_per_day: 5000}\n"
                             "  '*': {rpm: 10, tokens_per_day: 5000}\n";

/* fuzz.mk has the linker put these in the place of a batch, in which every key holds `stored`. */
static struct bytes stored;
static const char *refusal;

struct bytes __wrap_batch_get(struct batch *batch, struct key key);
struct bytes __wrap_batch_peek(struct batch *batch, struct key key);
int64_t __wrap_batch_now_ms(const struct batch *batch);
void __wrap_batch_refuse(struct batch *batch, const char *words);

struct bytes __wrap_batch_get(struct batch *batch, struct key key)
{
    return __wrap_batch_peek(batch, key);
}

struct bytes __wrap_batch_peek(struct batch *batch, struct key key)
{
    (void)batch;
    (void)key;
    return stored;
}

int64_t __wrap_batch_now_ms(const struct batch *batch)
{
    (void)batch;
    return FUZZ_WALL_MS;
}

void __wrap_batch_refuse(struct batch *batch, const char *words)
{
    (void)batch;
    refusal = words;
}

static void ignore_ring(struct bell *bell)
{
    (void)bell;
}

static void ignore_change(void *context, const struct breaker_change *change)
{
    (void)context;
    (void)change;
}

static void hear(const struct hearing *hearing, struct bytes line)
{
    struct news news;
    if (!news_read(line, FUZZ_WALL_MS - NOW_MS, hearing->now_ms, &news))
        return;
    REQUIRE(news.numbers[0] <= hearing->now_ms);
    if (news.kind == NEWS_SESSION)
        sessions_hear(hearing->setup->sessions, &news, hearing->replica, hearing->now_ms);
    else if (news.kind == NEWS_DAY || news.kind == NEWS_RATE)
        accounts_hear(hearing->setup->accounts, &news, hearing->now_ms);
    else
        health_hear(hearing, &news);
}

/* Whatever it has heard, a replica tells only what the others can read. */
static void tell_all(const struct hearing *hearing)
{
    const struct fleet_setup *setup = hearing->setup;
    struct bulletin bulletin = {
        .now_ms = hearing->now_ms, .offset_ms = FUZZ_WALL_MS - NOW_MS, .room = 1000};
    health_retell(hearing);
    accounts_retell(setup->accounts);
    sessions_retell(setup->sessions, true);
    health_tell(hearing, &bulletin);
    accounts_tell(setup->accounts, &bulletin);
    sessions_tell(setup->sessions, &bulletin);
    for (struct bytes lines = buffer_bytes(&bulletin.text); lines.len > 0;) {
        struct bytes line = bytes_split(&lines, '\n');
        struct news news;
        REQUIRE_OF(line, news_read(line, bulletin.offset_ms, bulletin.now_ms, &news));
    }
    buffer_free(&bulletin.text);
}

static void fuzz_news(struct bytes lines)
{
    const struct config *config = load_fixture(CONFIG);
    struct commons *commons = commons_new(config, 1);
    struct fleet_setup setup = {commons->health, commons->accounts, commons->sessions,
                                .on_breaker = ignore_change};
    struct hearing hearing = {config, &setup, 1, NOW_MS, FUZZ_WALL_MS};
    struct bell bell = {.on_ring = ignore_ring};
    health_join(setup.health, &bell);
    accounts_join(setup.accounts, &bell);
    sessions_join(setup.sessions, &bell);
    accounts_set_time(setup.accounts, FUZZ_WALL_MS - NOW_MS, &hearing);
    for (; lines.len > 0; hearing.now_ms += 100, hearing.wall_ms += 100)
        hear(&hearing, bytes_split(&lines, '\n'));
    tell_all(&hearing);
    REQUIRE(sessions_report(setup.sessions, hearing.now_ms + 86400000).open >= 0);
    health_join(setup.health, NULL);
    accounts_join(setup.accounts, NULL);
    sessions_join(setup.sessions, NULL);
    commons_free(commons);
    config_release(config);
}

/* A line is a number, or begins with ' for a text, : for bytes, or # for a digest. */
static void pack_line(struct packer *packer, struct bytes line)
{
    char *text = bytes_copy(line);
    if (text[0] == '\'')
        pack_text(packer, text + 1);
    else if (text[0] == ':')
        pack_bytes(packer, bytes_skip(line, 1));
    else if (text[0] == '#')
        pack_digest(packer, &(struct digest){{0}});
    else
        pack_number(packer, strtoll(text, NULL, 10));
    free(text);
}

/* A record that cannot be read must stop the claim: taken as absent, its call would run again. */
static void read_record(void)
{
    struct record record;
    refusal = NULL;
    if (!shared_get_record(NULL, &(struct digest){{0}}, &record)) {
        REQUIRE(refusal);
        return;
    }
    REQUIRE(record.state <= RECORD_DONE && record.name.kind <= RECORD_CHECKPOINT);
    REQUIRE(strlen(record.session) + strlen(record.caller) < stored.len);
    REQUIRE(record.keep_ms < INT64_MAX - FUZZ_WALL_MS && record.claimed_ms > -INT64_MAX / 2);
}

/* It goes to a client as it is. */
static void read_answer(struct memory_budget *budget)
{
    struct stored_answer answer = {.body.budget = budget};
    if (SHARED_TABLES.records_get_answer(NULL, &(struct digest){{0}}, &answer) == ANSWER_READ) {
        REQUIRE(answer.status >= 200 && answer.status <= 999 && answer.age_ms >= 0);
        REQUIRE((unsigned)answer.form < STORED_FORMS && (unsigned)answer.framing < STORED_FRAMINGS);
        for (size_t i = 0; i < answer.headers.count; i++)
            REQUIRE(header_name_is_valid(answer.headers.items[i].name) &&
                    header_value_is_valid(answer.headers.items[i].value));
    }
    stored_answer_free(&answer);
}

static void read_escalation(void)
{
    struct escalation_list found = {0};
    shared_find_escalations(NULL, FIND_BY_ID, "id", 1, &found);
    if (found.count > 0) {
        struct buffer page = {0};
        describe_escalation(&page, NULL, found.items);
        REQUIRE_OBJECT(buffer_bytes(&page));
        buffer_free(&page);
    }
    escalation_list_free(&found);
}

/* A lease that cannot be read must stop the claim too, and is never taken for one's own. */
static void read_lease(void)
{
    struct shared shared = {.stand_ins = TAILQ_HEAD_INITIALIZER(shared.stand_ins)};
    struct store store = {.shared = &shared};
    refusal = NULL;
    struct claim_state *holder = lease_stand_in(&store, &(struct digest){{0}});
    REQUIRE(!holder == (refusal != NULL));
    struct claim_state own = {0};
    buffer_append(&own.lease, stored);
    REQUIRE(lease_is_kept(&store, &own) == (holder != NULL));
    buffer_free(&own.lease);
    if (holder)
        claim_state_free(holder);
}

void fuzz(struct input *input)
{
    static const char kinds[] = {0, 'r', 'a', 'e', 'l'};
    char kind = INPUT_PICK(input, kinds);
    struct bytes lines = input_next_part(input);
    if (!kind) {
        fuzz_news(lines);
        return;
    }
    struct packer packer = packer_for(kind);
    while (lines.len > 0)
        pack_line(&packer, bytes_split(&lines, '\n'));
    packer.out.data = alloc_resize(packer.out.data, packer.out.len, 1);
    stored = packer_finish(&packer);
    read_record();
    read_answer(&input->scarce);
    read_escalation();
    read_lease();
    buffer_free(&packer.out);
}
