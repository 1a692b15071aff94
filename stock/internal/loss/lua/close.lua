-- Closes a shard, and keeps events for its restore.
--
-- KEYS     the shard, its closed state, its kept events
-- ARGV[1]  the status of a shard that is being restored
-- Then     events: position, record, position, record...
-- Replies  1
--
-- A restore that is under way may have read the events already. It loses its
-- claim here, and begins again. A rerun adds the same events.

local state = redis.call('GET', KEYS[1])

-- A full Redis refuses a script's first write only if that could grow memory.
redis.call('DEL', KEYS[1])
if state and not string.find(state, ' ' .. ARGV[1] .. ' ', 1, true) then
  redis.call('SET', KEYS[2], state)
end
if #ARGV > 1 then
  redis.call('ZADD', KEYS[3], unpack(ARGV, 2))
end
return 1
