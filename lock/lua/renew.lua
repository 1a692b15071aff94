-- Extends the owner's lease. It follows lock.lua, and takes only the holder's key.
--
-- Replies  1, or 0 if the owner does not hold the lock
--
-- A rerun extends it again, and after a release does nothing.

local holder, token = read_holder()
if holder ~= owner then
  return 0
end
redis.call('DEL', holder_key) -- first, so that a full Redis allows the rest
write_holder(owner, token, ttl)
return 1
