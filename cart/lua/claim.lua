-- Lists a partition's oldest unsaved carts, or the carts whose deadlines have passed.
--
-- KEYS     the unsaved carts or the deadlines, the partition's claim
-- ARGV[1]  how many to skip, and ARGV[2] the most to list
-- ARGV[3]  only those changed by this Redis time, in microseconds; '' for now
-- ARGV[4]  for how many milliseconds to keep other flushers away; '0' to ignore them
-- Replies  {Redis time in microseconds, {owners}}
--
-- Saving twice is harmless, so the claim only saves work, and needs no token.

local clock = redis.call('TIME')
local now_us = string.format('%d', clock[1] * 1000000 + clock[2])
local claims = ARGV[4] ~= '0'
if claims and redis.call('EXISTS', KEYS[2]) == 1 then
  return {now_us, {}}
end
local owners = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[3] == '' and now_us or ARGV[3], 'LIMIT', ARGV[1], ARGV[2])
if claims and #owners > 0 then
  redis.call('DEL', KEYS[2]) -- first, so that a full Redis allows the rest
  redis.call('SET', KEYS[2], '1', 'PX', ARGV[4])
end
return {now_us, owners}
