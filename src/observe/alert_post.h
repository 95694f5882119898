/* alert_post.h: the body of a post of alerts: words for a chat tool, and members for a program. */
#pragma once
#include "policy/alerts.h"

/* now_ms is monotonic, and wall_ms the same moment. */
void alert_post_write(const struct alert_list *list, int64_t now_ms, int64_t wall_ms,
                      struct buffer *out);
