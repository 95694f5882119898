#include "call/reflection.h"

struct stage *recover_new(struct call *call)
{
    return call_wants_stream(call) ? compress_new(call) : reflect_new(call);
}
