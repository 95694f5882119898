/* JSON Schema. Parts: a schema, then values to check against it. */
#include "schema/schema.h"
#include "support/fuzz.h"

static enum schema_result check(const struct schema *schema, struct bytes value)
{
    struct schema_report report;
    enum schema_result result = schema_check(schema, value, &report);
    REQUIRE((result == SCHEMA_VALID) == (report.count == 0) && report.count <= SCHEMA_FAULTS_MAX);
    REQUIRE(result != SCHEMA_VALID || kind_of_document(value) != SCAN_ABSENT);
    struct buffer words = {0};
    schema_report_write(&report, &words);
    REQUIRE((words.len == 0) == (report.count == 0));
    buffer_free(&words);
    return result;
}

/* NULL where moving the schema would change its meaning: references and $schema go by the root. */
static const struct schema *compile_negation(struct bytes json)
{
    if (bytes_find(json, BYTES("$")) || bytes_find(json, BYTES("\\u0024")))
        return NULL;
    struct buffer text = {0};
    struct buffer problem = {0};
    buffer_printf(&text, "{\"not\":%.*s}", BYTES_ARG(json));
    const struct schema *negation = schema_compile(buffer_bytes(&text), &problem);
    buffer_free(&text);
    buffer_free(&problem);
    return negation;
}

void fuzz(struct input *input)
{
    struct bytes json = input_next_part(input);
    struct buffer problem = {0};
    const struct schema *schema = schema_compile(json, &problem);
    REQUIRE(!schema == (problem.len > 0));
    buffer_free(&problem);
    if (!schema)
        return;
    REQUIRE_JSON(json);

    /* Under `not`, checks take the path that stops early and reports nothing. */
    const struct schema *negation = compile_negation(json);
    const struct schema *anything = schema_compile(BYTES("true"), &problem);
    while (input_has_part(input)) {
        struct bytes value = input_next_part(input);
        enum schema_result result = check(schema, value);
        if (negation && result != SCHEMA_UNDECIDED && check(anything, value) == SCHEMA_VALID)
            REQUIRE_OF(value, check(negation, value) != result);
    }
    schema_release(anything);
    schema_release(negation);
    schema_release(schema);
}
