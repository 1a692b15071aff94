-- Hands back a version of a cart that Redis lost, unless it has that or a later one.
--
-- KEYS     as for cart.lua
-- ARGV[1]  IdleTTL, and ARGV[2] MaxAge, in milliseconds
-- ARGV[3]  the owner
-- ARGV[4]  the cart, or the mark that it was deleted
-- Replies  1 if it was put back, or else 0
--
-- Instances hand back their versions in any order, and the latest stays.

local HEADER = '^v1 (%l+) (%d+) (%d+) '
local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local state, version, written = string.match(ARGV[4], HEADER)

local raw = redis.pcall('GET', KEYS[1])
if type(raw) == 'table' and raw.err then
  return string.find(raw.err, 'WRONGTYPE', 1, true) and 0 or raw
elseif type(raw) == 'string' and not string.find(raw, '^v1 loading ') then
  local _, stored = string.match(raw, HEADER)
  if not stored or tonumber(stored) >= tonumber(version) then
    return 0
  end
end

-- A cart that has run out since goes back too. It reads as none, and keeps older versions out.
redis.call('ZREM', KEYS[2], '') -- first, so that a full Redis allows the rest
if KEYS[3] then
  redis.call('ZADD', KEYS[2], 'NX', string.format('%d', now_us), ARGV[3])
else
  local deadline = state == 'cart' and (written + math.min(tonumber(ARGV[1]), tonumber(ARGV[2]))) * 1000 or now_us + 600000000
  redis.call('ZADD', KEYS[2], string.format('%d', deadline), ARGV[3])
end
redis.call('SET', KEYS[1], ARGV[4])
return 1
