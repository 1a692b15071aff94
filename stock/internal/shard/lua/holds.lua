-- Lists a page of the shard's holds. A page never ends between two of one score.
--
-- KEYS     the shard, the holds
-- ARGV[2]  the score after which the page starts
-- ARGV[3]  about how many to list
-- Replies  {the page's last score, or '+inf' for the last page, {the orders' names}}
--
-- It changes nothing.

local after = '(' .. ARGV[2]
local last = redis.call('ZRANGEBYSCORE', KEYS[2], after, '+inf', 'WITHSCORES', 'LIMIT', ARGV[3], '1')[2] or '+inf'
return {last, redis.call('ZRANGEBYSCORE', KEYS[2], after, last)}
