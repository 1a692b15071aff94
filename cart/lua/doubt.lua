-- Raises a partition's doubt: from now on each call compares its cart with the row.
--
-- KEYS[1]  the doubt
-- ARGV[1]  a new token, so that a check which began earlier does not end it
-- Replies  OK

redis.call('DEL', KEYS[1]) -- first, so that a full Redis allows the rest
return redis.call('SET', KEYS[1], ARGV[1])
