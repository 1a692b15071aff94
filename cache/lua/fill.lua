-- Stores a result, if the caller still holds the lease. It runs for every load,
-- so it stands alone and reads no more than it needs.
--
-- KEYS[1]  the entry
-- ARGV[1]  'v1 <token> ', the start of an entry under the caller's lease
-- ARGV[2]  the kind
-- ARGV[3]  for how many milliseconds the result is fresh
-- ARGV[4]  for how many it is kept; '0' to keep nothing
-- ARGV[5]  the rest of the entry: ' <schema> <codec> <compression>\n<value>'
-- ARGV[6]  the channel
-- ARGV[7]  optional: a message to publish even if nobody waits
-- Replies  1, or 0 if the lease is lost and nothing was changed
--
-- A rerun finds the lease gone, and changes nothing.

local key, leased = KEYS[1], ARGV[1]
local raw = redis.pcall('GET', key)
if type(raw) ~= 'string' or string.sub(raw, 1, #leased) ~= leased then
  return 0
end

local stored = false
if ARGV[4] ~= '0' then
  local time = redis.call('TIME')
  local fresh_until = time[1] * 1000 + math.floor(time[2] / 1000) + ARGV[3]
  local entry = string.format('v1 - 0 - %s %d', ARGV[2], fresh_until) .. ARGV[5]
  stored = not redis.pcall('SET', key, entry, 'PX', ARGV[4]).err
end
if not stored then
  redis.call('DEL', key) -- Redis is full, or nothing is to be kept: end the lease all the same
end

if ARGV[7] then
  redis.call('PUBLISH', ARGV[6], ARGV[7])
elseif string.find(raw, '^%d+ w', #leased + 1) then
  redis.call('PUBLISH', ARGV[6], 'wake - ' .. key)
end
return 1
