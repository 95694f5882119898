/* The tools and settings that several APIs mend alike. */
#include "translate/mending.h"

/* A tool, or a choice of one. The client's own functions are never dropped. */
static bool is_dropped(const struct job *job, struct bytes tool)
{
    struct bytes field[2];
    SCAN_INTO(field, tool, "type", "name");
    if (!is_given(field[0]) || string_among(field[0], "function custom namespace"))
        return false;
    return job_drops_tool(job, field[0]) || job_drops_tool(job, field[1]);
}

static bool is_forced(struct bytes choice)
{
    struct bytes type = scan_kind(choice) == SCAN_OBJECT ? scan_member(choice, "type") : choice;
    return is_given(type) && !string_among(type, "auto none allowed_tools");
}

void mending_drop_tools(struct mending *mending, struct bytes tools)
{
    struct bytes tool;
    for (struct scan_cursor walk = scan_array(tools); scan_next_item(&walk, &tool);)
        if (is_dropped(mending->job, tool))
            mending_remove(mending, tool);
}

size_t mending_tools(struct mending *mending, struct bytes tools, struct bytes choice,
                     struct bytes parallel)
{
    struct job *job = mending->job;
    struct bytes chosen = scan_member(choice, "name");
    bool lost_choice =
        !scan_string_is(scan_member(choice, "type"), "tool") && is_dropped(job, choice);
    size_t left = 0;
    struct bytes tool;
    struct items items = mending_items(mending, "tools", tools);
    while (mending_next(mending, &items, &tool)) {
        if (job->order->target->drop_tools.count == 0 || !is_dropped(job, tool)) {
            left++;
            continue;
        }
        mending_remove(mending, tool);
        lost_choice |= chosen.len > 0 && bytes_equal(chosen, scan_member(tool, "name"));
    }
    if (items.count > 0 && left == 0) {
        lost_choice |= is_forced(choice);
        mending_remove(mending, tools);
        mending_remove(mending, choice);
        mending_remove(mending, parallel);
    }
    if (lost_choice)
        job_unable(job, "tool_choice", "asks for a tool that the target would not have");
    if (mending->moved)
        job_check_tools(job, left, is_forced(choice));
    return left;
}

void mending_sampling(struct mending *mending, enum effort effort, struct bytes temperature,
                      struct bytes top_p)
{
    struct job *job = mending->job;
    bool taken = quirks_take_sampling(&job->quirks, effort);
    if (!taken)
        mending_remove(mending, temperature);
    if (!taken || (is_given(temperature) && job_has(job, NO_TOP_P_WITH_TEMPERATURE)))
        mending_remove(mending, top_p);
}

int64_t mending_limit(struct mending *mending, struct bytes limit)
{
    int64_t asked = 0;
    scan_int(limit, &asked);
    int64_t taken = quirks_fit_limit(&mending->job->quirks, asked);
    if (taken != asked)
        mending_replace(mending, limit, mending_number(mending, taken));
    return taken;
}

void mending_effort(struct mending *mending, struct bytes value, enum effort effort)
{
    const struct quirks *quirks = &mending->job->quirks;
    /* A model that we do not know may well take what the client wrote. */
    if (effort_read(value) == EFFORT_UNSET || !(quirks->efforts || quirks->flags & NO_REASONING))
        return;
    if (effort == EFFORT_UNSET)
        mending_remove(mending, value);
    else
        mending_replace(mending, value, mending_string(mending, bytes_of(effort_name(effort))));
}

void mending_check_media(struct mending *mending, struct bytes type)
{
    job_check_media(mending->job, string_among(type, "image image_url input_image"),
                    string_among(type, "document file input_file"));
}
