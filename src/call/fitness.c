#include "call/fitness.h"

#include "api/made_up.h"
#include "call/address.h"
#include "call/credentials.h"
#include "call/terms.h"
#include "state/pins.h"

static bool runs_a_model(const struct call *call)
{
    enum endpoint endpoint = call->facts.endpoint;
    return endpoint == ENDPOINT_CONVERSATION || endpoint == ENDPOINT_EMBEDDINGS ||
           endpoint == ENDPOINT_INFERENCE;
}

struct splice splice_for(const struct call *call, const struct target *target)
{
    struct splice splice = {0};
    if (call->body.len == 0)
        return splice;
    struct bytes asked = buffer_bytes(&call->facts.model);
    /* A body that we cannot read may name any model, so it counts as needing the change. */
    bool names_model =
        asked.len > 0 || runs_a_model(call) || (call->route->is_tool && call->facts.json);
    if (target->model && names_model && !call->facts.model_in_path &&
        !bytes_is(asked, target->model))
        splice.model = bytes_of(target->model);
    /* Token counts and stored objects refuse the fields that are meant for inference. */
    if (runs_a_model(call) || call->facts.endpoint == ENDPOINT_OTHER) {
        splice.set = target->set.count ? &target->set : NULL;
        splice.drop = target->drop.count ? &target->drop : NULL;
    }
    return splice;
}

static const struct target *first_of_family(const struct call *call)
{
    const struct route *route = call->route;
    for (size_t i = 0; i < route->target_count; i++)
        if (upstream_speaks(route->targets[i].upstream, call->family))
            return &route->targets[i];
    return route->targets;
}

static const char *template_obstacle(const struct call *call, const struct target *target)
{
    struct bytes template = bytes_of(address_template(call, target));
    struct bytes model = model_for(call, target);
    if (bytes_find(template, BYTES("{model}")) && (model.len == 0 || path_climbs(model)))
        return "its path needs a model, and the request names none that can stand in a path";
    if (!call->route->is_tool && call->facts.dialect == DIALECT_NONE &&
        dialect_of_path(bytes_split(&template, '?')) != DIALECT_NONE)
        return "its path is for conversations only";
    return NULL;
}

const char *fitness_obstacle(struct call *call, const struct target *target)
{
    const struct request_facts *facts = &call->facts;
    if (call->round.excluded >> (target - call->route->targets) & 1)
        return call->round.why_excluded;
    if (!upstream_speaks(target->upstream, call->family) &&
        (facts->dialect == DIALECT_NONE || !facts->json))
        return facts->dialect == DIALECT_NONE
                   ? "it speaks another API, and this endpoint is not translated"
                   : UNCHANGEABLE_BODY;
    if (facts->endpoint == ENDPOINT_EMBEDDINGS && !target->same_vectors &&
        !bytes_equal(model_for(call, target), model_for(call, first_of_family(call))))
        return "another model's embeddings would not compare; set same_vectors if they do";
    /* No token is shorter than a byte, so most bodies need not be read. */
    if (target->max_input_tokens > 0 && runs_a_model(call) &&
        (int64_t)call->body.len > target->max_input_tokens &&
        call_estimate_prompt(call) > target->max_input_tokens)
        return "the prompt is larger than its max_input_tokens";
    const char *obstacle = terms_obstacle(call, target);
    return obstacle ? obstacle : template_obstacle(call, target);
}

const char *fitness_choose_dialect(const struct call *call, struct leg *leg)
{
    if (call->facts.dialect == DIALECT_NONE)
        return NULL;
    struct translation_order order = leg_translation_order(call, leg);
    if (!call->facts.json)
        order.body = BYTES("{}");
    leg->dialect = translate_choose_dialect(&order);
    if (leg->dialect == DIALECT_NONE)
        return "it speaks another API, and the client's is not translated";
    bool needs_json = leg->dialect != call->facts.dialect || leg->target->note;
    return needs_json && !call->facts.json ? UNCHANGEABLE_BODY : NULL;
}

const struct upstream *fitness_holder_of(const struct call *call, struct bytes id)
{
    if (!call->route->is_tool && id_is_made_up(id))
        return NULL;
    const struct upstream *pinned =
        id.len > 0 ? pins_find(call->desk->commons->pins, id, call->route, NULL) : NULL;
    return pinned ? pinned : first_of_family(call)->upstream;
}
