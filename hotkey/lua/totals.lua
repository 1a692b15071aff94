-- Returns a window's heaviest keys. The first caller adds its slices up, and enters
-- the result in the ranking.
--
-- KEYS     the window's totals, the ranking, the time of the ranking's counts; then the slices
-- ARGV[1]  for how many milliseconds to keep the totals
-- ARGV[2]  the ranking's half-life in milliseconds
-- Replies  {Redis time in milliseconds, key, count, key, count...}
--
-- A rerun finds the totals there.

local totals, ranking, ranked_at = KEYS[1], KEYS[2], KEYS[3]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

if redis.call('EXISTS', totals) == 0 and #KEYS > 3 and redis.call('EXISTS', unpack(KEYS, 4)) > 0 then
  redis.call('ZUNIONSTORE', totals, #KEYS - 3, unpack(KEYS, 4))
  redis.call('ZREMRANGEBYRANK', totals, '0', '-1001')
  redis.call('PEXPIRE', totals, ARGV[1])

  -- A key ranks by its best window, not by a sum that no newcomer could reach.
  local age = math.max(now - (redis.call('GET', ranked_at) or now), 0)
  local decay, lasts = string.format('%.12f', 0.5 ^ (age / ARGV[2])), string.format('%d', 24 * ARGV[2])
  redis.call('ZUNIONSTORE', ranking, '2', ranking, totals, 'WEIGHTS', decay, '1', 'AGGREGATE', 'MAX')
  redis.call('ZREMRANGEBYRANK', ranking, '0', '-1001')
  redis.call('PEXPIRE', ranking, lasts)
  redis.call('SET', ranked_at, string.format('%d', now), 'PX', lasts)
end

local reply = redis.call('ZREVRANGE', totals, '0', '255', 'WITHSCORES')
table.insert(reply, 1, string.format('%d', now))
return reply
