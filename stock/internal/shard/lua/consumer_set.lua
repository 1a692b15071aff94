-- Adds a consumer, from the oldest entry that is left, or removes it.
--
-- ARGV[3]  'add' or 'remove'
-- Replies  the number of events that were trimmed before a new consumer came, or 0
--
-- A rerun finds it so.

local cursor = redis.call('HGET', journal.keys.consumers, journal.consumer)
journal.write_even_if_full()
if ARGV[3] == 'remove' and cursor then
  shard.check_rights('UNLINK', journal.keys.lease)
  journal.check_rights_to_trim()
  redis.call('HSET', journal.keys.consumers, journal.consumer, 'removed')
  redis.call('UNLINK', journal.keys.lease, journal.keys.dead)
  journal.trim()
elseif ARGV[3] == 'add' and (not cursor or cursor == 'removed') then
  journal.register(journal.consumer)
  return shard.trimmed
end
return 0
