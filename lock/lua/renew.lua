-- Extends the owner's lease.
--
-- KEYS[1]  the holder
-- ARGV[1]  the owner
-- ARGV[2]  the TTL in milliseconds
-- Replies  1, or 0 if the owner does not hold the lock
--
-- A rerun extends it again, and after a release does nothing.

local holder = redis.call('GET', KEYS[1])
if not holder or string.sub(holder, 1, #ARGV[1] + 1) ~= ARGV[1] .. ' ' then
  return 0
end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
