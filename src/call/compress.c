#include "call/stage.h"

struct stage *compress_new(struct call *call)
{
    return failover_new(call);
}
