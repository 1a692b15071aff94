-- The keys and the holder, for the scripts that take, release and restore a lock.
--
-- KEYS[1]  the holder: '<owner> <token> <deadline in milliseconds>'. It has no TTL, so
--          that Redis does not evict it. Format v1 has a TTL in place of the deadline.
-- KEYS[2]  the last fencing token, for three TTLs
-- KEYS[3]  the queue: owners by ticket, which is their order of arrival
-- KEYS[4]  the same owners by the time at which their place lapses
-- KEYS[5]  the tombstone of an owner that has given up
-- ARGV[1]  the owner: '<its Locker's channel>/<serial>/<kind>'. The kind is 'x', for
--          exclusive. An owner of format v1 has none.
-- ARGV[2]  the TTL in milliseconds

local holder_key, token_key, queue_key, places_key, gave_up_key = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local owner, ttl = ARGV[1], ARGV[2]
local format = string.format
local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now = math.floor(now_us / 1000)

-- Returns the holder, its token, and its deadline if it has one. It frees a lock that is overdue.
local function read_holder()
  local name, token, deadline = string.match(redis.call('GET', holder_key) or '', '^(%S+) (%d+) ?(%d*)$')
  deadline = deadline and deadline ~= '' and tonumber(deadline)
  if deadline and deadline < now then
    redis.call('DEL', holder_key)
    return nil
  end
  return name, token, deadline
end

local function write_holder(name, token, lease_ms)
  if string.find(name, '/.*/') then
    redis.call('SET', holder_key, format('%s %s %d', name, token, now + lease_ms))
  else
    redis.call('SET', holder_key, name .. ' ' .. token, 'PX', format('%d', tonumber(lease_ms)))
  end
end

local function last_token()
  return tonumber(redis.call('GET', token_key) or 0) or 0
end

local function keep_token(token)
  redis.call('SET', token_key, token, 'PX', format('%d', 3 * ttl))
end

-- Following the clock lets the last token expire.
local function grant(to, lease_ms)
  local token = format('%d', math.max(now_us, last_token() + 1))
  keep_token(token)
  write_holder(to, token, lease_ms)
  return token
end
