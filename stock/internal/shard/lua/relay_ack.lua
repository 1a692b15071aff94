-- Moves a consumer's cursor past what it has handled, and ends its lease.
--
-- ARGV[3]  the caller's token
-- ARGV[4]  the new cursor
-- ARGV[5]  the most dead letters to keep
-- Then     new dead letters: position, text, position, text...
-- Replies  'done', 'lost' if the lease is, or 'full' if the dead letters are
--
-- A rerun finds the lease gone.

if redis.call('GET', journal.keys.lease) ~= ARGV[3] then
  return 'lost'
end
redis.call('DEL', journal.keys.lease)
if #ARGV > 5 then
  if redis.call('ZCARD', journal.keys.dead) >= tonumber(ARGV[5]) then
    return 'full'
  end
  redis.call('ZADD', journal.keys.dead, unpack(ARGV, 6))
end
redis.call('HSET', journal.keys.consumers, journal.consumer, ARGV[4])
journal.trim()
return 'done'
