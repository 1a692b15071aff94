-- The keys and the holders, for the scripts that take, renew, release and restore a lock.
--
-- KEYS[1]  the holder: '<owner> <token> <deadline in milliseconds>'. It has no TTL, so
--          that Redis does not evict it. Format v1 has a TTL in place of the deadline.
--          A lock that is shared has 'shared <the token of its latest grant>' here,
--          which an instance of format v1 takes for one more holder to wait for.
-- KEYS[2]  the last fencing token, for three TTLs
-- KEYS[3]  the queue: owners by ticket, which is their order of arrival
-- KEYS[4]  the same owners by the time at which their place lapses
-- KEYS[5]  the tombstone of an owner that has given up
-- KEYS[6]  the shares. Each has two members: '<owner>' is scored by its deadline, and
--          '<owner> limit' by its limit, so that all limits sort before all deadlines.
-- ARGV[1]  the owner: '<its Locker's channel>/<serial>/<kind>'. The kind is 'x' for
--          exclusive, or 's<limit>' for a share among at most so many holders. An owner
--          of format v1 has none, and is exclusive.
-- ARGV[2]  the TTL in milliseconds

local SHARED, ABOVE_LIMITS = 'shared', '(10000'

local holder_key, token_key, queue_key, places_key, gave_up_key, shares_key = unpack(KEYS)
local owner, ttl = ARGV[1], ARGV[2]
local format = string.format
local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now = math.floor(now_us / 1000)

-- The functions below keep these three up to date. The deadline of a shared lock is that
-- of the share which ends first.
local holder, token, deadline = string.match(redis.call('GET', holder_key) or '', '^(%S+) (%d+) ?(%d*)$')
deadline = deadline and deadline ~= '' and tonumber(deadline)

local function limit_of(name)
  return tonumber(string.match(name, '/[^/]*/s(%d+)$') or 1)
end

local function holds(name)
  return holder == name or holder == SHARED and redis.call('ZSCORE', shares_key, name)
end

local function free()
  redis.call('DEL', holder_key, shares_key)
  holder, deadline = nil, nil
end

-- Takes the lock from one who holds it. A full Redis allows that, and then the rest of the script.
local function vacate(name)
  if holder == SHARED and redis.call('ZCARD', shares_key) > 2 then
    redis.call('ZREM', shares_key, name, name .. ' limit')
  else
    free()
  end
end

local function write_holder(name, its_token, lease_ms)
  local limit, ends = limit_of(name), now + lease_ms
  if limit > 1 then
    if holder ~= SHARED then
      free()
    end
    redis.call('ZADD', shares_key, format('%d', ends), name, format('%d', limit), name .. ' limit')
    redis.call('SET', holder_key, SHARED .. ' ' .. its_token)
    name = SHARED
  elseif string.find(name, '/.*/') then
    redis.call('SET', holder_key, format('%s %s %d', name, its_token, ends))
  else
    redis.call('SET', holder_key, name .. ' ' .. its_token, 'PX', format('%d', tonumber(lease_ms)))
  end
  holder, token, deadline = name, its_token, math.min(deadline or ends, ends)
end

local function extend()
  vacate(owner)
  write_holder(owner, token, ttl)
end

-- Leases that are overdue go first.
while holder == SHARED do
  local first = redis.call('ZRANGEBYSCORE', shares_key, ABOVE_LIMITS, '+inf', 'WITHSCORES', 'LIMIT', '0', '1')
  if not first[1] then
    free()
  elseif tonumber(first[2]) < now then
    vacate(first[1])
  else
    deadline = tonumber(first[2])
    break
  end
end
if deadline and deadline < now then
  free()
end
