-- Reads a cache's log, after the change that it is told to make. It also begins a new
-- generation if the log is missing or has gone back, and a new series if only its records have.
-- The log is a hash with these fields:
--
--   era       drawn anew with each generation, so that no position is ever used twice
--   position  rises with each generation
--   floor     entries from before this position are misses
--   watched   since when, in Unix milliseconds, entries have been built on the cache's keys
--   series    names the records, if the era does not. What was built in another series is a miss.
--   count     of the records in the series, each the hash of an invalidated key or tag
--   0 to 1023 a ring of pages with the latest of them
--
-- KEYS[1]  the log
-- ARGV[1]  the name for a new generation or series
-- ARGV[2]  the highest position that the caller has seen
-- ARGV[3]  the series that it knows, ARGV[4] the highest count that it has seen there,
--          and ARGV[5] the count up to which it has all records
-- ARGV[6]  optional: 'clear', 'forget', 'watch' or 'record', and ARGV[7] the channel that hears of it
-- ARGV[8]  the message of a Clear, or the records
-- Replies  {era, position, floor, watched, series, count, the records that the caller lacks and the ring has}
--
-- A rerun finds its own era or series, and begins no other. It records twice, which may cost a load.

local RECORD, PAGE, PAGES = 8, 128, 1024

local key, seen, change = KEYS[1], tonumber(ARGV[2]), ARGV[6]
local log = redis.call('HMGET', key, 'era', 'position', 'floor', 'watched', 'series', 'count')
local position = tonumber(log[2] or '0') or 0
local sound = log[1] and log[3] and position > 0 and position >= seen
local watched, series, count = log[4] or '0', log[5] or log[1], tonumber(log[6] or '0') or 0
local forgets = change == 'forget' and series ~= ARGV[1] or series == ARGV[3] and count < tonumber(ARGV[4])

if change or forgets or not sound then
  redis.call('HDEL', key, '') -- a full Redis refuses only a first write that could grow memory
end
if not sound or change == 'clear' and log[1] ~= ARGV[1] then
  -- Starting from the time puts a new log ahead of the entries of a lost one, which
  -- spares their readers a second look. No answer depends on it.
  local least = sound and 0 or tonumber(redis.call('TIME')[1])
  local first = string.format('%d', math.max(position, seen, least) + 1)
  redis.call('HSET', key, 'era', ARGV[1], 'position', first, 'floor', first)
  log, forgets = {ARGV[1], first, first}, true
end
if forgets then
  series, count = ARGV[1], 0
  redis.call('HSET', key, 'series', series, 'count', '0')
end

local news
if change == 'clear' then
  redis.call('PUBLISH', ARGV[7], ARGV[8])
elseif change == 'forget' then
  news = ''
elseif change == 'watch' and watched == '0' then
  local time = redis.call('TIME')
  watched, news = string.format('%d', time[1] * 1000 + math.floor(time[2] / 1000)), ''
  redis.call('HSET', key, 'watched', watched)
elseif change == 'record' then
  news = ARGV[8]
  local rest = news
  while rest ~= '' do
    local field, before = string.format('%d', math.floor(count / PAGE) % PAGES), count % PAGE
    local fitting = string.sub(rest, 1, (PAGE - before) * RECORD)
    local page = before > 0 and redis.call('HMGET', key, field)[1] or ''
    count = count + #fitting / RECORD
    redis.call('HSET', key, field, page .. fitting, 'count', string.format('%d', count))
    rest = string.sub(rest, #fitting + 1)
  end
end
local counted = count == 0 and '0' or string.format('%d', count)
if news then
  redis.call('PUBLISH', ARGV[7], 'log - ' .. series .. ' ' .. watched .. ' ' .. counted .. ' ' .. news)
end

local at, lacking = math.max(series == ARGV[3] and tonumber(ARGV[5]) or 0, count - (PAGES - 1) * PAGE), ''
if news and at == count - #news / RECORD then
  lacking = news
elseif at < count then
  local pages = {}
  while at < count do
    local page = redis.call('HMGET', key, string.format('%d', math.floor(at / PAGE) % PAGES))[1] or ''
    pages[#pages + 1] = string.sub(page, at % PAGE * RECORD + 1)
    at = at + PAGE - at % PAGE
  end
  lacking = table.concat(pages)
end
return {log[1], log[2], log[3], watched, series, counted, lacking}
