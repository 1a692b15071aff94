-- Notes that an open shard may lack events between its position and now.
--
-- KEYS     the shard, its doubts: '<Redis time in microseconds> <state>'
-- ARGV[1]  the most doubts to keep
-- Replies  1
--
-- A rerun adds another, which is true as well.

local state = redis.call('GET', KEYS[1])
if state and string.find(state, ' open ', 1, true) and redis.call('ZCARD', KEYS[2]) < tonumber(ARGV[1]) then
  local clock = redis.call('TIME')
  -- A full Redis refuses a script's first write only if that could grow memory.
  redis.call('ZREM', KEYS[2], '')
  redis.call('ZADD', KEYS[2], '0', string.format('%d %s', clock[1] * 1000000 + clock[2], state))
end
return 1
