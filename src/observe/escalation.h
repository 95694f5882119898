/* escalation.h: a stored escalation as JSON, for the log, the admin port and notifications. */
#pragma once
#include "state/escalations.h"

/* The members of a stored object, into one that the caller has opened. */
void describe_members(struct buffer *out, const char *object);

/* Its state, error, summary and caller, as members. */
void describe_escalation_briefly(struct buffer *out, const struct escalation_record *record);

/* All of it, as an object. */
void describe_escalation(struct buffer *out, const char *key,
                         const struct escalation_record *record);
