-- The keys and the grant, for the scripts that take and release a lock.
--
-- KEYS[1]  the holder: '<owner> <token>', for as long as the lease lasts
-- KEYS[2]  the last fencing token
-- KEYS[3]  the queue: owners by ticket, which is their order of arrival
-- KEYS[4]  the same owners by the time at which their place lapses
-- KEYS[5]  the tombstone of an owner that has given up
-- ARGV[1]  the owner: '<its Locker's channel>/<number>'
-- ARGV[2]  the TTL in milliseconds

local holder_key, token_key, queue_key, places_key, gave_up_key = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local owner, ttl = ARGV[1], ARGV[2]
local format = string.format

local function now_us()
  local clock = redis.call('TIME')
  return clock[1] * 1000000 + clock[2]
end

-- Following the clock lets the last token expire.
local function grant(to, lease_ms, time_us)
  local token = format('%d', time_us)
  local last = tonumber(redis.call('SET', token_key, token, 'PX', format('%d', 3 * ttl), 'GET') or 0) or 0
  if last >= time_us then
    token = format('%d', last + 1)
    redis.call('SET', token_key, token, 'KEEPTTL')
  end
  redis.call('SET', holder_key, to .. ' ' .. token, 'PX', lease_ms)
  return token
end
