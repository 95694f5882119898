/* curfew.h: the deadline of a stage that is at work while no failover stage runs below it. */
#pragma once
#include "call/stage.h"

/* below must be new, and the request repeatable. */
struct stage *curfew_new(struct call *call, struct stage *below);
