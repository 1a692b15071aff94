-- The usual flash-sale script, as a peer to measure against. It sells one unit
-- to each buyer, and keeps no order record and no journal.
--
-- KEYS: the units left, the set of buyers.
-- ARGV: the buyer.
-- Replies: 1 sold, 0 sold out, -1 the buyer already has one. A rerun gets -1.
local units, buyers, buyer = KEYS[1], KEYS[2], ARGV[1]

if tonumber(redis.call('GET', units)) < 1 then
  return 0
end
if redis.call('SISMEMBER', buyers, buyer) == 1 then
  return -1
end
redis.call('DECRBY', units, 1)
redis.call('SADD', buyers, buyer)
return 1
