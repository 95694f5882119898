/* injection.h: a transport for one attempt, which plays a fault around the real one. */
#pragma once
#include "call/leg.h"

struct injection;

/* NULL unless an operator's fault or a drill strikes this attempt. It marks the leg's step. */
struct injection *injection_new(const struct call *call, struct leg *leg);

/* Accepts NULL. Its transfer must be over. */
void injection_free(struct injection *injection);

/* For one transfer. While it keeps the request back it claims to have sent it, so that the failure
 * gets the class of a real one. */
struct transport *injection_transport(struct injection *injection);

/* The truth: none of the request has left. False for NULL. */
bool injection_withheld(const struct injection *injection);
