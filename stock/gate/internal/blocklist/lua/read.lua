-- Gives an instance the next page of the log, and renews its lease. It follows list.lua.
--
-- ARGV[3]  the instance's field
-- ARGV[4]  the series that it knows, and ARGV[5] the position up to which it has read it
-- ARGV[6]  the length of a lease in milliseconds
-- ARGV[7]  the size of a page
-- ARGV[8]  'true' if it waits for the other instances
-- Replies  {'first' or 'next', series, the position that the page reaches,
--           a position that all other instances with a lease have reached, records…}
--          'first' means that the log is not the one that it knew, and is read from its start.
--
-- A rerun renews the lease again.

local reader, position, page = ARGV[3], tonumber(ARGV[5]), 'next'
if ARGV[4] ~= series or position > head then
  position, page = 0, 'first'
end
local joined = redis.call('HSET', state, reader, format('%d %d', position, now + ARGV[6])) == 1

local others = 0
if joined or ARGV[8] == 'true' then
  others = head
  local fields = redis.call('HGETALL', state)
  for i = 1, #fields, 2 do
    local reached, lease = string.match(fields[i + 1], '^(%d+) (%d+)$')
    if reached and tonumber(lease) < now then
      redis.call('HDEL', state, fields[i])
    elseif reached and fields[i] ~= reader then
      others = math.min(others, tonumber(reached))
    end
  end
end

local found = redis.call('ZRANGEBYSCORE', log, format('(%d', position), '+inf', 'LIMIT', 0, ARGV[7])
position = head
if #found == tonumber(ARGV[7]) then
  position = tonumber(redis.call('ZSCORE', log, found[#found]))
end
return {page, series, format('%d', position), format('%d', others), unpack(found)}
