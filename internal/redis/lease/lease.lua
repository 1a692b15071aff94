-- Takes, renews or releases a lease that is a key of its own.
--
-- KEYS[1]  the lease
-- ARGV[1]  'take', 'renew' or 'release'
-- ARGV[2]  the holder's token
-- ARGV[3]  the lease's length in milliseconds
-- Replies  Redis time in microseconds, or 0 if the caller is not the holder
--
-- A rerun finds its own token, or after a release does nothing.

local verb, holder = ARGV[1], redis.call('GET', KEYS[1])
if holder ~= ARGV[2] and (holder or verb ~= 'take') then
  return 0
end

-- After one write a full Redis lets the next pass. It should: the holders are
-- the workers who empty it.
redis.call('DEL', KEYS[1])
if verb ~= 'release' then
  redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
end
local time = redis.call('TIME')
return time[1] * 1000000 + time[2]
