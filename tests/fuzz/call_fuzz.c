/* A whole call through the gate and the stages, on virtual time: the only way to the parsers of
 * paths, credentials, origins and Breakwater's own headers. Parts: the request, then
 * for each attempt a status, headers, an empty line and a body. */
#include "support/scene.h"

static const char CONFIG[] = "origins: ['https://app.test']\n"
                             "defaults: {retry: {attempts: 2}}\n"
                             "upstreams:\n"
                             "  a: {url: 'http://127.0.0.1:1/v1', api: openai, key: dummy}\n"
                             "  b: {url: 'http://127.0.0.1:2', api: anthropic, key: dummy}\n"
                             "  g: {url: 'http://127.0.0.1:3', api: gemini}\n"
                             "  m: {url: 'http://127.0.0.1:4/mcp', api: mcp}\n"
                             "  t:\n"
                             "    url: 'http://127.0.0.1:5/base'\n"
                             "    api: http\n"
                             "    operations:\n"
                             "      - match: POST /invoices\n"
                             "        request_schema: {required: [ref]}\n"
                             "        verify: {get: '/invoices?ref={body.ref}', found: /data/0}\n"
                             "routes:\n"
                             "  - {path: /gemini, to: [g]}\n"
                             "  - {path: /mcp, to: [m]}\n"
                             "  - {path: /tool, to: [t]}\n"
                             "  - path: /\n"
                             "    to: [a, {upstream: b, model: claude-sonnet-4-5}]\n"
                             "    stream: {on_cut: resume}\n"
                             "    recover: {context: compress, reflections: 1}\n";

void fuzz(struct input *input)
{
    scene_start(input, CONFIG);
    struct memory_budget *budget = &scene.desk.commons->budget;
    bool read = scene_read_request();
    if (input_choose(input, 4) == 1)
        budget->limit = budget->used + input->scarce.limit;
    if (read)
        scene_serve(gate_handler(&scene.desk));
    REQUIRE(scene.calls_logged <= 1);
    scene_stop();
}
