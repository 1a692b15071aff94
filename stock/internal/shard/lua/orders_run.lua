-- Runs the batch's calls and writes what they changed.

local places = {deduct = true, reserve = true}

-- Reads the counts of all new buyers with one command for each SKU under a limit.
local buyers = {}
if any_limit then
  for i = 1, call_count do
    local shape = shapes[string.byte(call_shapes, i)]
    if places[shape.verb] then
      local buyer, lines = match(KEYS[before_orders + i], '^[^:]*', name_at), shape.lines
      buyers[i] = buyer
      for j = 1, #lines do
        local share = lines[j].share
        if type(share) == 'table' and share.rules.limit > 0 then
          local asking = share.asking or {}
          share.asking, asking[#asking + 1] = asking, buyer
        end
      end
    end
  end
  for _, share in ipairs(shares) do
    local asking = share.asking
    if asking then
      start_counting(share)
      local counts, bought = redis.call('HMGET', buyers_key(share), unpack(asking)), share.bought
      for i = 1, #counts do
        bought[asking[i]] = counts[i] or 0
      end
    end
  end
end

local replies, byte = {}, string.byte
for i = 1, call_count do
  local shape, key = shapes[byte(call_shapes, i)], KEYS[before_orders + i]
  local raw = written[key] or values[1 + sku_count + i]
  if not raw and places[shape.verb] then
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
    strings[string_count + 1], strings[string_count + 2] = KEYS[share.key], format_share(share)
    string_count = string_count + 2
  end
  if share.recount and #share.recount > 2 then
    later[#later + 1] = share.recount
  end
  if share.emptied then
    for buyer, units in pairs(share.bought) do
      later[#later + 1] = units == 0 and {'HDEL', buyers_key(share), buyer} or nil
    end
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
