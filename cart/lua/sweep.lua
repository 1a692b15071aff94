-- Removes a cart whose deadline has passed, in a store with no database. Any other gets
-- its entry among the deadlines brought up to date, in place of a TTL that v1 gave it.
--
-- KEYS     the cart, the partition's deadlines, which are in microseconds
-- ARGV[1]  IdleTTL, and ARGV[2] MaxAge, in milliseconds
-- ARGV[3]  the owner
-- Replies  1 if the cart had a TTL, or else 0
--
-- A rerun finds the cart gone, or with the same deadline.

local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local start = redis.pcall('GETRANGE', KEYS[1], '0', '63')
if type(start) == 'table' and start.err and not string.find(start.err, 'WRONGTYPE', 1, true) then
  return start
end
local state, written = string.match(type(start) == 'string' and start or '', '^v1 (%l+) %d+ (%d+) ')
if state ~= 'cart' and state ~= 'none' then -- gone, or unreadable and left alone
  redis.call('ZREM', KEYS[2], ARGV[3])
  return 0
end

local ttl = redis.call('PTTL', KEYS[1])
local deadline = tonumber(redis.call('ZSCORE', KEYS[2], ARGV[3]) or 0)
if ttl > 0 then
  deadline = now_us + ttl * 1000
elseif state == 'cart' then
  deadline = math.max(deadline, (written + math.min(tonumber(ARGV[1]), tonumber(ARGV[2]))) * 1000)
end
if deadline <= now_us then
  redis.call('DEL', KEYS[1])
  redis.call('ZREM', KEYS[2], ARGV[3])
  return 0
end
redis.call('ZREM', KEYS[2], '') -- first, so that a full Redis allows the rest
redis.call('ZADD', KEYS[2], string.format('%d', deadline), ARGV[3])
return redis.call('PERSIST', KEYS[1])
