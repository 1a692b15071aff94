-- Notes whether an instance owes other regions any invalidations, and lists all that do.
--
-- KEYS[1]  the debts, by instance: while it runs, a number that rises and the longest lag of a
--          region in milliseconds; or else 'left' and the names of the regions that it owed
--          nothing. There are spaces between.
-- ARGV[1]  the instance
-- ARGV[2]  its debt, or '' if it has none
-- Then     the instances whose debts it has taken over
-- Replies  the debts
--
-- A rerun writes the same.

redis.call('HDEL', KEYS[1], ARGV[1]) -- first, so that a full Redis allows the rest
if ARGV[2] ~= '' then
  redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
end
for i = 3, #ARGV do
  redis.call('HDEL', KEYS[1], ARGV[i])
end
return redis.call('HGETALL', KEYS[1])
