-- Changes how long an entry is fresh, and tells every instance. A lease beside
-- the value stays as it is.
--
-- ARGV[1]  fresh until, in Unix milliseconds
-- ARGV[2]  for how many milliseconds a value is kept past that
-- ARGV[3]  the channel
-- ARGV[4]  the message
-- Replies  1, or 0 if there is no result in the key
--
-- A rerun sets the same time again.

local token, ends, waited, content = read_entry()
local _, last, kind = string.find(content or '', '^(%l+) %d+ ')
if kind ~= 'value' and kind ~= 'absent' then
  redis.call('PUBLISH', ARGV[3], ARGV[4]) -- copies of an evicted entry may be left
  return 0
end

local kept_until = tonumber(ARGV[1]) + (kind == 'value' and tonumber(ARGV[2]) or 0)
local ttl = math.max(math.max(kept_until, ends) - now_ms(), 1)
local changed = format_entry(token, ends, waited, kind .. ' ' .. ARGV[1] .. string.sub(content, last))
redis.call('SET', key, changed, 'PX', string.format('%d', ttl))
redis.call('PUBLISH', ARGV[3], ARGV[4])
return 1
