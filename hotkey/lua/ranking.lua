-- Reads the ranking. It changes nothing.
--
-- KEYS     the ranking, the time of its counts
-- ARGV[1]  the index of the last key to list
-- Replies  {the counts' age in milliseconds, key, count, key, count...}

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local reply = redis.call('ZREVRANGE', KEYS[1], '0', ARGV[1], 'WITHSCORES')
table.insert(reply, 1, string.format('%d', math.max(now - (redis.call('GET', KEYS[2]) or now), 0)))
return reply
