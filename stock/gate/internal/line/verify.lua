-- Tells whether a visitor is admitted now. It writes nothing.
--
-- KEYS: the admitted, by the end of their stay. ARGV: the visitor. Reply: 1 or 0.
local time = redis.call('TIME')
local ends = tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1]) or 0)
return ends > time[1] * 1000 + math.floor(time[2] / 1000) and 1 or 0
