-- Extends a lease.
--
-- ARGV[1]  the holder's token
-- ARGV[2]  the lease's length in milliseconds
-- Replies  1, or 0 if the lease is lost
--
-- A rerun extends it again, and after the fill does nothing.

local token, _, waited, content = read_entry()
if token ~= ARGV[1] then
  return 0
end
if only_lease(content) then
  redis.call('PEXPIRE', key, ARGV[2])
else
  lease_beside(token, tonumber(ARGV[2]), waited, content)
end
return 1
