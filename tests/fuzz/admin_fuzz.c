/* The admin port's paths, tokens, queries and bodies. Parts: requests, each followed by the answers
 * to the attempts that it causes. One under /v1 goes to the proxy, and gives the pages a call to
 * show. */
#include "admin/reloader.h"
#include "state/escalations.h"
#include "state/faults.h"
#include "support/scene.h"

#define TOKEN "dummy-token-to-steer"
#define CONFIG(tokens)                                               \
    "admin: {faults: true" tokens "}\n"                              \
    "origins: ['https://app.test']\n"                                \
    "defaults: {retry: {attempts: 1}}\n"                             \
    "upstreams:\n"                                                   \
    "  a: {url: 'http://127.0.0.1:1/v1', api: openai, key: dummy}\n" \
    "  b: {url: 'http://127.0.0.1:2', api: anthropic, key: dummy}\n" \
    "  m: {url: 'http://127.0.0.1:3/mcp', api: mcp}\n"               \
    "routes:\n"                                                      \
    "  - {name: tools, path: /mcp, to: [m]}\n"                       \
    "  - {name: chat, path: /, to: [a, {upstream: b, model: claude}]}\n"

static const char *const configs[] = {
    CONFIG(""), CONFIG(", token: " TOKEN ", read_token: dummy-token-to-read")};

/* Requests that the store or the reloader change something. */
static int orders;

/* fuzz.mk has the linker put these in the place of the store and the reloader, which have threads.
 * The store is empty. */
void __wrap_store_find_escalations(struct store *store, struct escalation_search *search);
void __wrap_store_resolve_escalation(struct store *store, struct resolution *resolution);
void __wrap_store_find_session(struct store *store, struct session_search *search);
struct store_report __wrap_store_report(struct store *store);
void __wrap_reloader_request(struct reloader *reloader, struct reload_waiter *waiter);
struct reload_report __wrap_reloader_report(const struct reloader *reloader);

static void do_nothing(struct job *job)
{
    (void)job;
}

static void end_task(struct job *job)
{
    struct store_task *task = CONTAINER_OF(job, struct store_task, job);
    task->done(task);
}

static void answer_soon(struct store_task *task)
{
    task->job = (struct job){.work = do_nothing, .done = end_task};
    task->home->submit(task->home, &task->job);
}

void __wrap_store_find_escalations(struct store *store, struct escalation_search *search)
{
    (void)store;
    REQUIRE(search->filter <= FIND_BY_ID && search->limit >= 1 && search->limit <= 1001);
    answer_soon(&search->task);
}

void __wrap_store_resolve_escalation(struct store *store, struct resolution *resolution)
{
    (void)store;
    REQUIRE(resolution->state > ESCALATION_OPEN && resolution->state <= ESCALATION_DISMISSED);
    orders++;
    resolution->result = RESOLUTION_MADE;
    struct escalation_record record = {
        .state = resolution->state, .error = "", .summary = "", .caller = "{}", .tried = "[]"};
    memcpy(record.id, resolution->id, sizeof record.id);
    escalation_list_add(&resolution->found, &record);
    answer_soon(&resolution->task);
}

void __wrap_store_find_session(struct store *store, struct session_search *search)
{
    (void)store;
    orders += search->forget;
    answer_soon(&search->task);
}

struct store_report __wrap_store_report(struct store *store)
{
    (void)store;
    return (struct store_report){0};
}

void __wrap_reloader_request(struct reloader *reloader, struct reload_waiter *waiter)
{
    (void)reloader;
    orders++;
    waiter->done(waiter, 200, NO_BYTES);
}

struct reload_report __wrap_reloader_report(const struct reloader *reloader)
{
    (void)reloader;
    return (struct reload_report){0};
}

static void check_fault(const char *upstream)
{
    struct injected_fault fault;
    if (!faults_find(scene.desk.commons->faults, upstream, scene.time.now_ms, &fault))
        return;
    REQUIRE(fault.until_ms - scene.time.now_ms <= INT64_C(3600000));
    REQUIRE(fault.rate > 0 && fault.rate <= 1 && fault.cut_after >= 0 && fault.delay_ms >= 0);
    REQUIRE(fault.kind != INJECT_STATUS || (fault.status >= 400 && fault.status <= 599));
}

static void serve_page(struct admin *admin)
{
    const struct http_request *request = &scene.exchange.request;
    bool may_steer = !scene.config->admin.token ||
                     bytes_find(headers_get(&request->headers, "authorization"), BYTES(TOKEN));
    bool only_reads = bytes_is(request->method, "GET") || bytes_is(request->method, "HEAD");
    orders = 0;
    scene_serve(admin_handler(admin));

    struct bytes page = buffer_bytes(&scene.sent);
    if (scene.sent_json)
        REQUIRE_OBJECT(page);
    /* Switches, faults and drills are logged. */
    if (orders > 0 || scene.lines_logged > 0)
        REQUIRE_OF(page, may_steer && !only_reads && scene.status == 200);
    for (size_t i = 0; i < scene.config->upstream_count; i++)
        check_fault(scene.config->upstreams[i].name);
}

void fuzz(struct input *input)
{
    scene_start(input, INPUT_PICK(input, configs));
    struct commons *commons = scene.desk.commons;
    struct admin admin = {.config = scene.config,
                          .health = commons->health,
                          .observer = scene.observer,
                          .budget = &commons->budget,
                          .sessions = commons->sessions,
                          .offload = &scene.offload,
                          .clock = &scene.time.clock,
                          .desk = &scene.desk};
    admin_start(&admin, admin.clock);
    while (input_has_part(input) && scene_read_request()) {
        if (bytes_starts_with(scene.exchange.request.path, "/v1/"))
            scene_serve(gate_handler(&scene.desk));
        else
            serve_page(&admin);
    }
    admin_end_drills(&admin);
    admin_stop(&admin);
    scene_stop();
}
