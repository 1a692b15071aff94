-- Hands back a lock that Redis may have forgotten.
--
-- ARGV[3]  the owner's token
-- Replies  1, or 0 if the lock has been another's since
--
-- A rerun extends the lease. One that comes after the release finds its tombstone.

if redis.call('EXISTS', gave_up_key) == 1 then
  return 0
end

local mine, exclusive = tonumber(ARGV[3]), limit_of(owner) == 1

-- A holder with a lower token came before the owner, and only its release was forgotten.
-- So shares can exceed their limit here, until those that were released run out.
local function displaced()
  if last_token() > mine then
    return true
  elseif holder == SHARED and exclusive then
    return tonumber(token) >= mine
  elseif holder == SHARED then
    return tonumber(token) > mine and not has_room(owner)
  end
  -- One of format v1 does not wait for the roll, so it may be new whatever its token.
  return holder and (not deadline or tonumber(token) > mine)
end

if holds(owner) then
  vacate(owner)
elseif displaced() then
  return 0
end

leave_queue(owner) -- first, so that a full Redis allows the rest
if exclusive then
  free()
  if last_token() < mine then
    keep_token(ARGV[3])
  end
end
-- A share that comes back is no new grant, or it would displace those that come back after it.
write_holder(owner, holder == SHARED and token or ARGV[3], ttl)
return 1
