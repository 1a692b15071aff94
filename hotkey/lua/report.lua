-- Adds one instance's counts to a slice.
--
-- KEYS[1]  the slice: a sorted set of keys by hits
-- KEYS[2]  the number of the last slice that this instance reported
-- ARGV[1]  the slice's number: Redis time at its start, divided by its length
-- ARGV[2]  that length in milliseconds, and ARGV[3] the slices in a window
-- Then     count, key, count, key...
-- Replies  1, or 0 if the report was dropped
--
-- A rerun finds its number, and is dropped.

local clock = redis.call('TIME')
local present = math.floor((clock[1] * 1000 + clock[2] / 1000) / ARGV[2])
local number, lasts = tonumber(ARGV[1]), string.format('%d', ARGV[2] * (ARGV[3] + 2))
if number > present or number < present - ARGV[3] or number <= tonumber(redis.call('GET', KEYS[2]) or -1) then
  return 0
end
redis.call('SET', KEYS[2], ARGV[1], 'PX', lasts)
for i = 4, #ARGV, 2 do
  redis.call('ZINCRBY', KEYS[1], ARGV[i], ARGV[i + 1])
end
redis.call('ZREMRANGEBYRANK', KEYS[1], '0', '-4097')
redis.call('PEXPIRE', KEYS[1], lasts)
return 1
