-- Gives a lease up after a failed load, and says whether the stale value that
-- the caller saw has escaped invalidation.
--
-- KEYS[1]  the entry
-- ARGV[1]  the holder's token; without the lease, nothing is changed
-- ARGV[2]  the fingerprint of the content that the caller saw, or ''
-- ARGV[3]  the channel
-- Replies  1 if that content is still there, or else 0
--
-- A rerun finds the lease gone, and changes nothing.

local token, _, waited, content = read_entry()
if token == ARGV[1] then
  if only_lease(content) then
    redis.call('DEL', key)
  else
    redis.call('SET', key, format_entry('-', 0, false, content), 'KEEPTTL')
  end
  if waited then
    redis.call('PUBLISH', ARGV[3], 'wake - ' .. key)
  end
end
return (token and fingerprint(content) == ARGV[2]) and 1 or 0
