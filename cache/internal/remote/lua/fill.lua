-- Stores a result, if the caller still holds the lease. It runs for every load,
-- so it stands alone and reads no more than it needs.
--
-- KEYS[1]  the entry
-- KEYS[2]  optional: its notice
-- ARGV[1]  'v1 <token> ', the start of an entry under the caller's lease
-- ARGV[2]  the new entry
-- ARGV[3]  for how many milliseconds it is kept; '0' to keep nothing
-- ARGV[4]  the channel
-- ARGV[5]  optional: a message to publish even if nobody waits
-- Replies  0 if the lease is lost and nothing was changed, 2 if there surely is no notice, or else 1
--
-- A rerun finds the lease gone, and changes nothing.

local key, leased = KEYS[1], ARGV[1]
local raw = redis.pcall('GET', key)
if type(raw) ~= 'string' or string.sub(raw, 1, #leased) ~= leased then
  return 0
end

if ARGV[3] == '0' or redis.pcall('SET', key, ARGV[2], 'PX', ARGV[3]).err then
  redis.call('DEL', key) -- Redis is full, or nothing is to be kept: end the lease all the same
end

if ARGV[5] then
  redis.call('PUBLISH', ARGV[4], ARGV[5])
elseif string.find(raw, '^%d+ w', #leased + 1) then
  redis.call('PUBLISH', ARGV[4], 'wake - ' .. key)
end
return KEYS[2] and redis.call('PTTL', KEYS[2]) == -2 and 2 or 1
