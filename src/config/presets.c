#include "config/presets.h"

#include "base/alloc.h"
#include "config/values.h"

const struct preset presets[] = {
    {"openai", "https://api.openai.com/v1", API_OPENAI},
    {"anthropic", "https://api.anthropic.com", API_ANTHROPIC},
    {"gemini", "https://generativelanguage.googleapis.com", API_GEMINI},
    {"openrouter", "https://openrouter.ai/api/v1", API_OPENAI},
    {"groq", "https://api.groq.com/openai/v1", API_OPENAI},
    {"mistral", "https://api.mistral.ai/v1", API_OPENAI_CHAT},
    {"deepseek", "https://api.deepseek.com/v1", API_OPENAI_CHAT},
    {"ollama", "http://127.0.0.1:11434/v1", API_OPENAI_CHAT},
};

const size_t preset_count = COUNT_OF(presets);

const struct preset *preset_named(const char *name)
{
    for (size_t i = 0; i < preset_count; i++)
        if (bytes_is_caseless(bytes_of(name), presets[i].name))
            return &presets[i];
    return NULL;
}

const struct preset *preset_at(const char *origin)
{
    if (strcmp(origin, "http://localhost:11434") == 0)
        return preset_named("ollama");
    size_t length = strlen(origin);
    for (size_t i = 0; i < preset_count; i++)
        if (strncmp(presets[i].url, origin, length) == 0 && strchr("/", presets[i].url[length]))
            return &presets[i];
    return NULL;
}

bool upstream_path_is_public(const struct upstream *upstream)
{
    for (size_t i = 0; i < preset_count; i++) {
        const char *host = strstr(presets[i].url, "//") + 2;
        if (strcmp(strchrnul(host, '/'), upstream->base_path) == 0)
            return true;
    }
    return false;
}

void presets_suggest(const char *name, struct buffer *out)
{
    struct nearest nearest = {.typed = name};
    for (size_t i = 0; i < preset_count; i++)
        nearest_offer(&nearest, bytes_of(presets[i].name));
    if (nearest_is_close(&nearest)) {
        buffer_printf(out, "did you mean \"%.*s\"?", BYTES_ARG(nearest.best));
        return;
    }
    for (size_t i = 0; i < preset_count; i++)
        buffer_printf(out, "%s%s", i ? ", " : "the presets are ", presets[i].name);
}

static bool read_preset(const struct input *input, void *field)
{
    const struct preset *preset = preset_named(input->text);
    if (preset) {
        *(const char **)field = preset->name;
        return true;
    }
    struct buffer advice = {0};
    presets_suggest(input->text, &advice);
    input_refuse(input, "%s is unknown; %s", input_shown(input).text, buffer_text(&advice));
    buffer_free(&advice);
    return false;
}

const struct value_type type_preset = {"name", sizeof(char *), .read = read_preset};
