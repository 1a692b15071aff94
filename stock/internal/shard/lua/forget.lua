-- Deletes orders that are past Retention. It only removes, so it also runs
-- when Redis is full.
--
-- KEYS     the shard, the ended orders; then the orders that their first entries name
-- ARGV[2]  the first entry, as the caller read it
-- ARGV[3]  the last of those entries
-- ARGV[4]  the number of entries
-- Replies  the number of orders deleted
--
-- A rerun, or another instance, finds other entries there and does nothing.

if redis.call('LINDEX', KEYS[2], 0) ~= ARGV[2] or redis.call('LINDEX', KEYS[2], ARGV[4] - 1) ~= ARGV[3] then
  return 0
end

-- Each order has the last word: its name may have been used again.
local old = {}
for i, raw in ipairs(#KEYS > 2 and redis.call('MGET', unpack(KEYS, 3)) or {}) do
  local forget = raw and string.match(raw, '^[DSCX] %d+ %d+ (%d+) ')
  if forget and tonumber(forget) <= shard.now then
    old[#old + 1] = KEYS[2 + i]
  end
end
if #old > 0 then
  redis.call('DEL', unpack(old))
end
redis.call('LTRIM', KEYS[2], ARGV[4], '-1')
return #old
