-- Reads the mark of the last period for which a job has run, and raises it to the caller's.
--
-- KEYS[1]  the mark: 'v1 <start> <deadline>'. It has no TTL, so that Redis does not evict it.
-- ARGV[1]  the start of the last period that the caller knows to be done, or '0'
-- ARGV[2]  the deadline until which that is to be kept, or '0'
-- Replies  {Redis's time, start, deadline}, with zeros if there is no mark
--          {} if the mark has another format, which is left alone
--
-- A mark only rises, so a rerun or a late call changes nothing. Times are in milliseconds.

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local stored = redis.call('GET', KEYS[1])
local start, deadline = string.match(stored or 'v1 0 0', '^v1 (%d+) (%d+)$')
if not start then
  return {}
end
start = math.max(tonumber(start), tonumber(ARGV[1]))
deadline = math.max(tonumber(deadline), tonumber(ARGV[2]))

local mark = deadline >= now and string.format('v1 %d %d', start, deadline)
if mark ~= stored then
  redis.call('DEL', KEYS[1]) -- first, so that a full Redis allows the rest
  if mark then
    redis.call('SET', KEYS[1], mark)
  end
end
return mark and {now, start, deadline} or {now, 0, 0}
