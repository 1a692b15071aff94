-- Replaces a cart, whatever it holds, by a mark that there is none. Its version keeps a
-- save that is still on its way, or an instance that mends, from bringing the cart back.
--
-- KEYS     as for cart.lua
-- ARGV[1]  the owner
-- Replies  the mark
--
-- A rerun would delete what was added since, so the Store never resends it.

local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local raw = redis.pcall('GET', KEYS[1])
if type(raw) == 'table' and raw.err and not string.find(raw.err, 'WRONGTYPE', 1, true) then
  return raw
end
local version = type(raw) == 'string' and string.match(raw, '^v1 %l+ (%d+) ') or 0
local mark = string.format('v1 none %d %d 0 0 0 0\n\n', math.max(version + 1, now_us), math.floor(now_us / 1000))

-- No owner is empty, so this removes nothing. It is a write that a full Redis allows,
-- and then it allows the rest. The cart changes last, in case an ACL refuses a command.
redis.call('ZREM', KEYS[2], '')
if KEYS[3] then
  redis.call('ZADD', KEYS[2], 'NX', string.format('%d', now_us), ARGV[1])
else
  redis.call('ZADD', KEYS[2], string.format('%d', now_us + 600000000), ARGV[1])
end
redis.call('SET', KEYS[1], mark)
return mark
