/* batch_scripts.h: the Lua behind batch.h. It compares and writes, and decides nothing. */
#pragma once

/* Defines base, value(key), sorted(index), which takes away a key of another type, unrank(index,
 * member) and trim(index, most), which drops members whose time has come. */
#define BATCH_LUA                                                                  \
    "local base = prefix .. 'store:'\n"                                            \
    "local function value(key)\n"                                                  \
    "  local found = redis.pcall('GET', key)\n"                                    \
    "  if type(found) == 'table' and not found.err:find('WRONGTYPE') then\n"       \
    "    found = redis.call('GET', key)\n"                                         \
    "  end\n"                                                                      \
    "  return (found == '' or type(found) == 'table') and '?' or found or ''\n"    \
    "end\n"                                                                        \
    "local function sorted(index)\n"                                               \
    "  local kind = redis.call('TYPE', index).ok\n"                                \
    "  if kind ~= 'zset' and kind ~= 'none' then redis.call('DEL', index) end\n"   \
    "  return index\n"                                                             \
    "end\n"                                                                        \
    "local function unrank(index, member)\n"                                       \
    "  redis.call('ZREM', sorted(index), member)\n"                                \
    "  return redis.call('ZREM', sorted(index .. ':until'), member)\n"             \
    "end\n"                                                                        \
    "local function trim(index, most)\n"                                           \
    "  local ends = sorted(index .. ':until')\n"                                   \
    "  local past = redis.call('ZRANGEBYSCORE', ends, 0, now, 'LIMIT', 0, most)\n" \
    "  for _, member in ipairs(past) do unrank(index, member) end\n"               \
    "end\n"

extern const char BATCH_FETCH[];
extern const char BATCH_LIST[];
extern const char BATCH_COMMIT[];
