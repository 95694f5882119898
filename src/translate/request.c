#include "translate/translate.h"

#include <stdio.h>

bool translate_is_needed(const struct translation_order *order)
{
    return order->from != order->to;
}

enum translate_result translate_request(const struct translation_order *order,
                                        struct translated_request *out)
{
    *out = (struct translated_request){.body = {.budget = order->budget}};
    if (order->from == order->to)
        return TRANSLATE_UNCHANGED;
    snprintf(out->problem, sizeof out->problem, "no translation between these APIs");
    return TRANSLATE_UNABLE;
}
