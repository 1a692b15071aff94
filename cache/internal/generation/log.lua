-- Reads a cache's log, and first begins a new generation if it is told to, or if the
-- log is missing or has gone back. The log is a hash with these fields:
--
--   era       drawn anew with each generation, so that no position is ever used twice
--   position  rises with each invalidation that the log takes
--   floor     entries from before this position are misses
--
-- KEYS[1]  the log
-- ARGV[1]  the era for a new generation
-- ARGV[2]  the highest position that the caller has seen
-- ARGV[3]  optional: a channel, and ARGV[4] the message that announces a Clear there
-- Replies  {era, position, floor}
--
-- A rerun finds its own era, and begins no other.

local key, seen, clear = KEYS[1], tonumber(ARGV[2]), ARGV[3]
local log = redis.call('HMGET', key, 'era', 'position', 'floor')
local position = tonumber(log[2] or '0') or 0
local sound = log[1] and log[3] and position > 0 and position >= seen

if not sound or clear and log[1] ~= ARGV[1] then
  -- Starting from the time puts a new log ahead of the entries of a lost one, which
  -- spares their readers a second look. No answer depends on it.
  local least = sound and 0 or tonumber(redis.call('TIME')[1])
  local first = string.format('%d', math.max(position, seen, least) + 1)
  redis.call('HDEL', key, '') -- a full Redis refuses only a first write that could grow memory
  redis.call('HSET', key, 'era', ARGV[1], 'position', first, 'floor', first)
  log = {ARGV[1], first, first}
end
if clear then
  redis.call('PUBLISH', clear, ARGV[4])
end
return log
