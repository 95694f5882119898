/* Durations, sizes, counts, numbers and percentages. */
#include "config/values.h"

#include "base/alloc.h"
#include "base/duration.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

static bool in_range(const struct input *input, double number)
{
    if (number >= input->setting->min && number <= input->setting->max)
        return true;
    struct buffer range = {0};
    setting_write_range(input->setting, &range);
    input_refuse(input, "%s is out of range; use %s", input_shown(input).text, buffer_text(&range));
    buffer_free(&range);
    return false;
}

static bool store_whole(const struct input *input, double number, void *field)
{
    if (!in_range(input, number))
        return false;
    *(int64_t *)field = (int64_t)number;
    return true;
}

bool decimal_parse(const char *text, double *number, struct bytes *unit)
{
    char *end = NULL;
    *number = strtod(text, &end);
    *unit = bytes_trim(bytes_of(end));
    /* strtod also takes hexadecimal, inf and nan. */
    return end > text && (size_t)(end - text) <= strspn(text, "0123456789.+-eE");
}

static void write_whole(const struct setting *setting, const void *field, struct buffer *out)
{
    double number = (double)*(const int64_t *)field;
    if (number >= setting->min)
        setting->type->write_number(number, out);
    else if (setting->automatic)
        buffer_append_text(out, "auto");
}

static void write_fraction(const struct setting *setting, const void *field, struct buffer *out)
{
    setting->type->write_number(*(const double *)field, out);
}

static bool read_duration(const struct input *input, void *field)
{
    bool negative = input->text[0] == '-';
    int64_t ms = 0;
    if (!duration_parse(bytes_of(input->text + negative), &ms))
        return input_refuse(input, "%s is not a duration; write one like 250ms, 1.5s, 2m or 1h",
                            input_shown(input).text);
    return store_whole(input, (double)(negative ? -ms : ms), field);
}

static void write_duration(double ms, struct buffer *out)
{
    const double day_ms = 24 * 3600e3;
    if (ms > 0 && fmod(ms, day_ms) == 0)
        buffer_printf(out, "%.0fd", ms / day_ms);
    else
        buffer_append_text(out, duration_text((int64_t)ms).text);
}

static bool read_hedge(const struct input *input, void *field)
{
    bool on = true;
    bool automatic = bytes_is_caseless(bytes_of(input->text), "auto");
    if (!automatic && !bool_parse(input->text, &on))
        return read_duration(input, field);
    if (!automatic && on)
        return input_refuse(input, "give the delay, like 2s, or auto");
    *(int64_t *)field = automatic ? HEDGE_AUTO : 0;
    return true;
}

static void write_hedge(const struct setting *setting, const void *field, struct buffer *out)
{
    if (*(const int64_t *)field == 0)
        buffer_append_text(out, "off");
    else
        write_whole(setting, field, out);
}

/* Largest first, which is the order of preference for writing. */
static const struct size_unit {
    const char *names[3];
    double bytes;
} size_units[] = {
    {{"TiB", "Ti", "T"}, 0x1p40}, {{"TB"}, 1e12}, {{"GiB", "Gi", "G"}, 0x1p30}, {{"GB"}, 1e9},
    {{"MiB", "Mi", "M"}, 0x1p20}, {{"MB"}, 1e6},  {{"KiB", "Ki", "K"}, 0x1p10}, {{"kB"}, 1e3},
    {{"B", "bytes", ""}, 1},
};

bool size_parse(const char *text, double *bytes)
{
    double number = 0;
    struct bytes unit = NO_BYTES;
    bool numeric = decimal_parse(text, &number, &unit);
    for (size_t i = 0; numeric && i < COUNT_OF(size_units); i++)
        for (size_t n = 0; n < COUNT_OF(size_units[i].names) && size_units[i].names[n]; n++)
            if (bytes_is_caseless(unit, size_units[i].names[n]) &&
                (size_units[i].bytes > 1 || !strchr(text, '.'))) {
                *bytes = round(number * size_units[i].bytes);
                return true;
            }
    return false;
}

static bool read_size(const struct input *input, void *field)
{
    double bytes = 0;
    if (size_parse(input->text, &bytes))
        return store_whole(input, bytes, field);
    return input_refuse(input, "%s is not a size; write one like 64KiB, 10MB or 1.5GiB",
                        input_shown(input).text);
}

static void write_size(double bytes, struct buffer *out)
{
    const struct size_unit *unit = size_units;
    while (unit->bytes > 1 && fmod(bytes, unit->bytes) != 0)
        unit++;
    buffer_printf(out, "%.0f%s", bytes / unit->bytes, unit->names[0]);
}

static bool read_count(const struct input *input, void *field)
{
    if (input->setting->automatic && bytes_is_caseless(bytes_of(input->text), "auto")) {
        *(int64_t *)field = 0;
        return true;
    }
    const char *digits = input->text + (input->text[0] == '-' || input->text[0] == '+');
    const char *end = digits + strspn(digits, "0123456789_");
    /* Programs that write JSON add ".0"; "1.000" could be a thousand. */
    if (!isdigit((unsigned char)digits[0]) || (*end && strcmp(end, ".0") != 0))
        return input_refuse(input, "%s is not a whole number; write digits only%s",
                            input_shown(input).text, input->setting->automatic ? ", or auto" : "");
    double number = 0;
    for (; digits < end; digits++)
        if (*digits != '_')
            number = number * 10 + (*digits - '0');
    return store_whole(input, input->text[0] == '-' ? -number : number, field);
}

static bool read_number(const struct input *input, void *field)
{
    double number = 0;
    struct bytes unit = NO_BYTES;
    if (!decimal_parse(input->text, &number, &unit) || unit.len > 0)
        return input_refuse(input, "%s is not a number; write one like 1.25, with no unit",
                            input_shown(input).text);
    *(double *)field = number;
    return in_range(input, number);
}

static void write_number(double number, struct buffer *out)
{
    buffer_printf(out, "%.12g", number);
}

/* With no exponent, which read_count would refuse. */
static void write_count(double count, struct buffer *out)
{
    buffer_append_int(out, (int64_t)count);
}

static bool read_percentage(const struct input *input, void *field)
{
    double number = 0;
    struct bytes unit = NO_BYTES;
    if (!decimal_parse(input->text, &number, &unit) || (unit.len > 0 && !bytes_is(unit, "%")))
        return input_refuse(input, "%s is not a percentage; write one like 20%%",
                            input_shown(input).text);
    if (unit.len == 0 && number > 0)
        return input_refuse(input, "%s could be a share or a percentage; write it as one like %g%%",
                            input_shown(input).text, number <= 1 ? number * 100 : number);
    *(double *)field = number / 100;
    return in_range(input, number / 100);
}

static void write_percentage(double share, struct buffer *out)
{
    buffer_printf(out, "%g%%", share * 100);
}

const struct value_type type_duration = {"duration", sizeof(int64_t), .read = read_duration,
                                         .write = write_whole, .write_number = write_duration};
const struct value_type type_hedge = {"duration or off", sizeof(int64_t), .read = read_hedge,
                                      .write = write_hedge, .write_number = write_duration};
const struct value_type type_size = {"size", sizeof(int64_t), .read = read_size,
                                     .write = write_whole, .write_number = write_size};
const struct value_type type_limit = {"whole number",       sizeof(int64_t),
                                      .clearable = true,    .read = read_count,
                                      .write = write_whole, .write_number = write_count};
const struct value_type type_count = {"whole number", sizeof(int64_t), .read = read_count,
                                      .write = write_whole, .write_number = write_count};
const struct value_type type_number = {"number", sizeof(double), .read = read_number,
                                       .write = write_fraction, .write_number = write_number};
const struct value_type type_percentage = {"percentage", sizeof(double), .read = read_percentage,
                                           .write = write_fraction,
                                           .write_number = write_percentage};
