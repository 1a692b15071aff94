-- Who gets the lock next, for the scripts that start with lock.lua.

-- One script lets in no more than this, so that it stays short. The next poll goes on.
local MAX_HAND_OFFS = 256

local function last_token()
  return tonumber(redis.call('GET', token_key) or 0) or 0
end

local function keep_token(text)
  redis.call('SET', token_key, text, 'PX', format('%d', 3 * ttl))
end

-- Following the clock lets the last token expire. A share's token fences nothing. It only
-- tells restore.lua who came first, and is below that of every later exclusive holder.
local function grant(to, lease_ms)
  local exclusive = limit_of(to) == 1
  local text = format('%d', math.max(now_us, last_token() + (exclusive and 1 or 0)))
  if exclusive then
    keep_token(text)
  end
  write_holder(to, text, lease_ms)
  return text
end

-- The one rule for all kinds: no holder gets more company than its own limit allows.
local function has_room(name)
  if holder ~= SHARED then
    return not holder
  end
  local lowest = redis.call('ZRANGE', shares_key, '0', '0', 'WITHSCORES')[2]
  return redis.call('ZCARD', shares_key) / 2 < math.min(tonumber(lowest), limit_of(name))
end

local function leave_queue(waiter)
  redis.call('ZREM', queue_key, waiter)
  redis.call('ZREM', places_key, waiter)
end

-- Lets waiters in from the front of the queue, until one has no room. Nobody passes that
-- one, so readers cannot starve a writer. Each gets the lock until its place would have
-- lapsed, so that a dead waiter holds it no longer.
--
-- It stops at the caller, who can take the lock itself, and reports whether that may do so.
local function hand_on()
  local handed = 0
  while (not holder or holder == SHARED) and handed < MAX_HAND_OFFS do
    local first = redis.call('ZRANGE', queue_key, '0', '0', 'WITHSCORES')
    local waiter = first[1]
    if not waiter then
      return has_room(owner)
    end
    local lapses = tonumber(redis.call('ZSCORE', places_key, waiter) or 0)
    local present = waiter == owner or lapses > now
    if present and not has_room(waiter) then
      return false
    end
    leave_queue(waiter)
    if waiter == owner then
      return true
    end
    if present then
      local its_token = grant(waiter, lapses - now)
      -- Without the message the waiter finds out at its next poll.
      redis.pcall('PUBLISH', string.match(waiter, '^[^/]*'), format('%s %d %s', waiter, tonumber(first[2]), its_token))
      handed = handed + 1
    end
  end
  return false
end
