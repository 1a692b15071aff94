-- Adds a consumer, from the oldest entry that is left, or removes it.
--
-- ARGV[3]  'add' or 'remove'
-- Replies  the number of events that were trimmed before a new consumer came, or 0
--
-- A rerun finds it so.

local cursor = redis.call('HGET', consumers_key, consumer)
write_even_if_full()
if ARGV[3] == 'remove' and cursor then
  check_rights('UNLINK', lease_key)
  check_rights_to_trim()
  redis.call('HSET', consumers_key, consumer, 'removed')
  redis.call('UNLINK', lease_key, dead_key)
  trim()
elseif ARGV[3] == 'add' and (not cursor or cursor == 'removed') then
  register(consumer)
  return shard.trimmed
end
return 0
