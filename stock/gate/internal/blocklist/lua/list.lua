-- Opens the blocklist, and comes before each of the other scripts.
--
-- A record is '<caller> <stamp> <ends> <kept>'. Of two records of one caller, that with the higher
-- stamp counts. The block ends at <ends>, which is 0 once it is lifted, and the record is swept at
-- <kept>. Those two are in milliseconds. No key has a TTL, so volatile-* policies spare them.
--
-- KEYS[1]  a hash: the list's series, its head position, its count of records, and for
--          each instance 'r:<instance>', which is '<its position> <when its lease ends>'
-- KEYS[2]  the records, by caller
-- KEYS[3]  the log: the records, scored by the position at which they were written
-- KEYS[4]  the callers, scored by <kept>
-- ARGV[1]  the name for a new series, should one begin
-- ARGV[2]  the channel on which changes are announced

local state, records, log, deadlines = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local format = string.format
local clock = redis.call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local now = math.floor(micros / 1000)

local stored = redis.call('HMGET', state, 'series', 'head', 'count')
local series, head, count = stored[1], tonumber(stored[2] or 0), tonumber(stored[3] or 0)
local whole = series and redis.call('HLEN', records) == count
  and redis.call('ZCARD', log) == count and redis.call('ZCARD', deadlines) == count

-- A full Redis refuses a script's first write only if that could grow memory.
redis.call('HDEL', state, '')

local function save()
  redis.call('HSET', state, 'series', series, 'head', format('%d', head), 'count', format('%d', count))
end

local function announce()
  save()
  redis.pcall('PUBLISH', ARGV[2], '')
end

-- Returns a record's caller, stamp and <kept>.
local function parse(record)
  local caller, stamp, kept = string.match(record, '^(%S+) (%d+) %d+ (%d+)$')
  return caller, tonumber(stamp), tonumber(kept)
end

-- Positions follow the clock, so that they still rise after Redis has lost the last ones.
local function advance(least)
  head = math.max(head + 1, micros, least)
end

-- Writes a record at the head, in place of the old one if there is any.
local function put(caller, old, record, kept)
  redis.call('ZADD', log, format('%d', head), record)
  if old then
    redis.call('ZREM', log, old)
  else
    count = count + 1
  end
  redis.call('HSET', records, caller, record)
  redis.call('ZADD', deadlines, format('%d', kept), caller)
end

-- The list is new, or a key of it was evicted. A new series makes the instances hand back what they know.
if not whole then
  redis.call('UNLINK', records, log, deadlines)
  series, count = ARGV[1], 0
  announce()
end

local due = redis.call('ZRANGEBYSCORE', deadlines, '-inf', format('%d', now), 'LIMIT', 0, 500)
if #due > 0 then
  redis.call('ZREM', log, unpack(redis.call('HMGET', records, unpack(due))))
  redis.call('HDEL', records, unpack(due))
  redis.call('ZREM', deadlines, unpack(due))
  count = count - #due
  save()
end
