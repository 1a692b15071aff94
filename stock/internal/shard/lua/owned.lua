-- Reads SKUs on the shard that owns them. Unlike the others, this script stands alone.
--
-- KEYS     the shard; each SKU's share; each SKU's transfers
-- Replies  {{the shard, each share}, {the number of each SKU's running totals}}
--
-- It changes nothing.

local count = (#KEYS - 1) / 2
local dealt = {}
for i = 1, count do
  dealt[i] = #redis.call('HVALS', KEYS[1 + count + i])
end
return {redis.call('MGET', unpack(KEYS, 1, 1 + count)), dealt}
