-- The queue of waiters, for the scripts that start with lock.lua.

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
    if lapses > now then
      local token = grant(waiter, lapses - now)
      -- Without the message the waiter finds out at its next poll.
      redis.pcall('PUBLISH', string.match(waiter, '^[^/]*'), format('%s %d %s', waiter, tonumber(first[2]), token))
      return true
    end
  end
end
