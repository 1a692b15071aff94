-- Runs the batch's calls and writes what they changed.

-- Reads the counts of all new buyers with one command for each SKU under a limit.
local buyers = {}
if any_limit then
  for i = 1, call_count do
    local shape = shapes[string.byte(call_shapes, i)]
    if shape.places then
      buyers[i] = match(KEYS[before_orders + i], '^[^:]*', name_at)
      for j = 1, #shape.lines do
        local share = shape.lines[j].share
        if type(share) == 'table' and share.limit > 0 then
          share.asking = share.asking or {}
          share.asking[#share.asking + 1] = buyers[i]
        end
      end
    end
  end
  for _, share in ipairs(shares) do
    if share.asking then
      local counts = redis.call('HMGET', share.buyers_key, unpack(share.asking))
      share.bought = {}
      for i = 1, #counts do
        share.bought[share.asking[i]] = counts[i] and tonumber(counts[i]) or 0
      end
    end
  end
end

local replies = {}
for i = 1, call_count do
  local shape, key = shapes[string.byte(call_shapes, i)], KEYS[before_orders + i]
  local raw = written[key] or values[1 + sku_count + i]
  if shape.places and not raw then
    replies[i] = place(shape, key, buyers[i])
  else
    replies[i] = follow_up(shape, key, raw)
  end
end
if not shard.changed then
  return replies
end

for i = 1, #shares do
  local share = shares[i]
  if share.changed then
    put(share.key, format_share(share))
  end
  if share.recounted then
    local set, count = {'HSET', share.buyers_key}, 2
    for buyer, units in pairs(share.recounted) do
      if units > 0 then
        set[count + 1], set[count + 2], count = buyer, units == 1 and '1' or format('%d', units), count + 2
      else
        later[#later + 1] = {'HDEL', share.buyers_key, buyer}
      end
    end
    later[#later + 1] = count > 2 and set or nil
  end
end
if #deadlines > 0 then
  later[#later + 1] = {'ZADD', holds_key, unpack(deadlines)}
end
if #unheld > 0 then
  later[#later + 1] = {'ZREM', holds_key, unpack(unheld)}
end
if #ended > 0 then
  later[#later + 1] = {'RPUSH', ended_key, format('%d %s', forget_at, table.concat(ended, ' '))}
end
commit(shard, shard_key, journal_key, strings)
return replies
