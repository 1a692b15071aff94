-- The start of the scripts that take and release a lock.
--
-- KEYS[1]  the holder: '<owner> <token>', for as long as the lease lasts
-- KEYS[2]  the last fencing token
-- KEYS[3]  the queue: owners by ticket, which is their order of arrival
-- KEYS[4]  the same owners by the time at which their place lapses
-- KEYS[5]  the mark that this owner has given up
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
  local token = format('%d', math.max((tonumber(redis.call('GET', token_key) or 0) or 0) + 1, time_us))
  redis.call('SET', token_key, token, 'PX', format('%d', 3 * ttl))
  redis.call('SET', holder_key, to .. ' ' .. token, 'PX', lease_ms)
  return token
end

local function leave_queue(waiter)
  redis.call('ZREM', queue_key, waiter)
  redis.call('ZREM', places_key, waiter)
end

-- Gives a free lock to the first waiter whose place has not lapsed, until that
-- place would have, so that a dead waiter holds it no longer. Reports whether it
-- did. It stops at the caller, who can take the lock itself.
local function hand_on()
  while true do
    local first = redis.call('ZRANGE', queue_key, '0', '0', 'WITHSCORES')
    local waiter = first[1]
    if not waiter then
      return false
    end
    local lapses = tonumber(redis.call('ZSCORE', places_key, waiter) or 0)
    leave_queue(waiter)
    if waiter == owner then
      return false
    end
    local time_us = now_us()
    local left = lapses - math.floor(time_us / 1000)
    if left > 0 then
      local token = grant(waiter, format('%d', left), time_us)
      -- Without the message the waiter finds out at its next poll.
      redis.pcall('PUBLISH', string.match(waiter, '^[^/]*'), format('%s %d %s', waiter, tonumber(first[2]), token))
      return true
    end
  end
end
