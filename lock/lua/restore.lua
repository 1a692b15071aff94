-- Hands back a lock that Redis may have forgotten.
--
-- ARGV[3]  the owner's token
-- Replies  1, or 0 if the lock has been another's since
--
-- A rerun extends the lease. One that comes after the release finds its tombstone.

if redis.call('EXISTS', gave_up_key) == 1 then
  return 0
end

-- A holder with a lower token came before the owner, and only its release was forgotten.
-- One of format v1 does not wait for the roll, so it may be new whatever its token.
local holder, token, deadline = read_holder()
local mine = tonumber(ARGV[3])
if holder ~= owner and (last_token() > mine or holder and (not deadline or tonumber(token) > mine)) then
  return 0
end

redis.call('DEL', holder_key) -- first, so that a full Redis allows the rest
write_holder(owner, ARGV[3], ttl)
if last_token() < mine then
  keep_token(ARGV[3])
end
leave_queue(owner)
return 1
