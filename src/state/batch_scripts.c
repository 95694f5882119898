#include "state/batch_scripts.h"

/* ARGV: the gauge, the largest value wanted (0: any), then keys. A larger value comes as 0. */
const char BATCH_FETCH[] = BATCH_LUA
    "local most, reply = tonumber(ARGV[2]), {now, redis.call('ZCARD', sorted(base .. ARGV[1]))}\n"
    "for i = 3, #ARGV do\n"
    "  local size = most > 0 and redis.pcall('STRLEN', base .. ARGV[i])\n"
    "  reply[i] = type(size) == 'number' and size > most and 0 or value(base .. ARGV[i])\n"
    "end\n"
    "return reply";

const char BATCH_LIST[] =
    BATCH_LUA "local index, limit = sorted(base .. ARGV[1]), tonumber(ARGV[2])\n"
              "trim(index, 10000)\n"
              "local range = limit < 0 and 'ZREVRANGE' or 'ZRANGE'\n"
              "return {redis.call('ZCARD', index),\n"
              "        redis.call(range, index, 0, math.abs(limit) - 1, 'WITHSCORES')}";

/* ARGV: the gauge, the replica, the commit's number, whether to write when out of memory, then the
 * steps: two counts, the checks as threes, the writes as fours. The reply: the error that the first
 * write met, if any, the gauge, and a digit for each step.
 *
 * The first write shows whether Redis takes any, and shuts out earlier commits that are still on
 * their way. Out of memory, Redis lets a script go on whose first write frees some. */
const char BATCH_COMMIT[] = BATCH_LUA
    "local writer = base .. 'writer:' .. ARGV[2]\n"
    "if (tonumber(value(writer)) or 0) >= tonumber(ARGV[3]) then return {'overtaken'} end\n"
    "local fault = redis.pcall('SET', writer, ARGV[3], 'PX', 3600000).err\n"
    "if fault and not (fault:find('OOM ') and ARGV[4] == '1') then return {fault} end\n"
    "if fault then\n"
    "  redis.call('DEL', writer)\n"
    "  redis.call('SET', writer, ARGV[3], 'PX', 3600000)\n"
    "end\n"
    "local function expire(key, time)\n"
    "  if time == 'inf' then redis.call('PERSIST', key) else redis.call('PEXPIREAT', key, time) "
    "end\n"
    "end\n"
    "local function follow_last(index)\n"
    "  local last = redis.call('ZRANGE', index .. ':until', -1, -1, 'WITHSCORES')[2]\n"
    "  if last then expire(index, last) expire(index .. ':until', last) end\n"
    "end\n"
    "local writes = {\n"
    "  set = function(key, text, time)\n"
    "    redis.call('SET', key, text)\n"
    "    if time ~= 'inf' then expire(key, time) end\n"
    "  end,\n"
    "  delete = function(key) redis.call('DEL', key) end,\n"
    "  rank = function(index, member, rank) redis.call('ZADD', sorted(index), rank, member) end,\n"
    "  unrank = function(index, member)\n"
    "    if unrank(index, member) > 0 then follow_last(index) end\n"
    "  end,\n"
    "  last = function(index, member, time)\n"
    "    redis.call('ZADD', sorted(index .. ':until'), time, member)\n"
    "    trim(index, 16)\n"
    "    follow_last(index)\n"
    "  end,\n"
    "}\n"
    "local function is_as_read(key, text, most)\n"
    "  if most == '' then return value(key) == text end\n"
    "  local rank = redis.call('ZSCORE', sorted(key), text)\n"
    "  return rank and tonumber(rank) <= tonumber(most)\n"
    "end\n"
    "local at, verdicts = 5, {}\n"
    "while at <= #ARGV do\n"
    "  local first_write = at + 2 + ARGV[at]\n"
    "  local after, holds = first_write + ARGV[at + 1], true\n"
    "  for i = at + 2, first_write - 1, 3 do\n"
    "    holds = holds and is_as_read(base .. ARGV[i], ARGV[i + 1], ARGV[i + 2])\n"
    "  end\n"
    "  for i = first_write, holds and after - 1 or 0, 4 do\n"
    "    writes[ARGV[i]](base .. ARGV[i + 1], ARGV[i + 2], ARGV[i + 3])\n"
    "  end\n"
    "  verdicts[#verdicts + 1] = holds and '1' or '0'\n"
    "  at = after\n"
    "end\n"
    "return {fault or '', redis.call('ZCARD', sorted(base .. ARGV[1])), table.concat(verdicts)}";
