-- Closes a shard, and keeps events for its restore.
--
-- KEYS     the shard, its state from before, its kept events
-- ARGV[1]  the state to give it if it has none
-- Then     events: position, record, position, record...
-- Replies  1
--
-- A closed shard's state is always v2. So the release that wrote v1 cannot restore
-- it, which it would do without the kept events.
--
-- A restore that is under way may have read the events already. It loses its
-- claim here, and begins again. A rerun adds the same events.

local state = redis.call('GET', KEYS[1])
local store, status, epoch = string.match(state or '', '^v[12]%+? (%w+ %d+ [01]) (%l+) (%d+) ')

-- A full Redis refuses a script's first write only if that could grow memory.
redis.call('ZREM', KEYS[3], '')
if status == 'open' then
  redis.call('SET', KEYS[2], state)
end
if status == 'open' or status == 'restoring' then
  redis.call('SET', KEYS[1], string.format('v2 %s closed %s 0 0 0', store, epoch))
elseif not state then
  redis.call('SET', KEYS[1], ARGV[1])
end
if #ARGV > 1 then
  redis.call('ZADD', KEYS[3], unpack(ARGV, 2))
end
return 1
