-- Clears the marks of carts that the database has, and gives them their TTL. A
-- cart that has changed since stays marked.
--
-- KEYS     the unsaved carts, the partition's claim, then the carts
-- ARGV[1]  IdleTTL, and ARGV[2] MaxAge, in milliseconds
-- ARGV[3]  a Redis time, in microseconds, before the carts were read
-- Then     for each cart: its owner, and the version that was saved
-- Replies  1
--
-- A rerun finds the same versions, or later ones.

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
redis.call('DEL', KEYS[2]) -- first, so that a full Redis allows the rest

for i = 3, #KEYS do
  local owner, saved = ARGV[2 * i - 2], ARGV[2 * i - 1]
  local start = redis.call('GETRANGE', KEYS[i], '0', '63')
  local state, version, written = string.match(start, '^v1 (%l+) (%d+) (%d+) ')
  if version == saved then
    local left = state == 'cart' and written + ARGV[2] - now or 600000
    redis.call('PEXPIRE', KEYS[i], string.format('%d', math.max(math.min(tonumber(ARGV[1]), left), 1)))
    redis.call('ZREM', KEYS[1], owner)
  elseif start == '' or string.sub(start, 1, 11) == 'v1 loading ' then
    redis.call('ZREM', KEYS[1], owner) -- Redis has lost it, so there is nothing to save
  elseif tonumber(redis.call('ZSCORE', KEYS[1], owner) or ARGV[3]) <= tonumber(ARGV[3]) then
    -- What is unsaved now is younger than that reading.
    redis.call('ZADD', KEYS[1], 'XX', ARGV[3], owner)
  end
end
return 1
