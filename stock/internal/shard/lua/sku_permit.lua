-- Grants a shard permits out of the SKU's cap. A permit is good until it lapses, and
-- counts against the cap for one second more. So of all the permits that are used in
-- any one second, each still counted when the last of them was granted.
--
-- KEYS[10] the grants: see record.Keys.Permits
-- ARGV[3]  the index of the shard that asks
-- ARGV[4]  a time on that shard's clock
-- ARGV[5]  the permits that it had then
-- ARGV[6]  when the new permits lapse, on its clock
-- ARGV[7]  the running total that it wants of those
-- Answers  'done', or 'spent' if the cap is reached. The more is '<the shard's running
--          total> <milliseconds until the oldest permits no longer count>'
--
-- A rerun asks for the same total, and grants no more.

local format, match = string.format, string.match
local key, home, asked_at, had, lapse = sku.keys.extra, ARGV[3], tonumber(ARGV[4]), ARGV[5], ARGV[6]
if not sku.present then
  return sku.answer('spent', '0 1')
end

local used, earliest = {}, nil
for at, count in string.gmatch(had, '(%d+):%d+:(%d+)') do
  used[at], earliest = tonumber(count), math.min(earliest or tonumber(at), tonumber(at))
end

local log, counts, stale = redis.call('HGETALL', key), {}, {'HDEL', key}
local function count(ends, permits)
  counts[ends] = (counts[ends] or 0) + permits
  shard.later({'HSET', key, ends, format('%d', counts[ends])})
  sku.changed = true
end
for i = 1, #log, 2 do
  local ends = match(log[i], '^%d+$')
  if ends and tonumber(ends) > shard.now then
    counts[ends] = tonumber(log[i + 1])
  elseif ends then
    stale[#stale + 1] = ends
  end
end

-- The shard's permits that lapsed unused stop counting. It lists all that reached it, from
-- the earliest in its list on.
local own, own_ends = 0, format('%d', math.ceil((shard.now + lapse - asked_at + 1000) / 25) * 25)
for i = 1, #log, 2 do
  local index, at = match(log[i], '^(%d+):(%d+)$')
  local total, ends = match(log[i + 1], '^(%d+) (%d+)$')
  if index and not counts[ends] then
    stale[#stale + 1] = log[i]
  elseif index == home and at == lapse then
    own, own_ends = tonumber(total), ends
  elseif index == home and tonumber(at) <= asked_at then
    stale[#stale + 1] = log[i]
    if not earliest or tonumber(at) >= earliest then
      count(ends, math.min((used[at] or 0) - total, 0))
    end
  end
end
if #stale > 2 then
  shard.later(stale)
  sku.changed = true
end

local left, oldest = tonumber(sku.share.rate), tonumber(own_ends)
for ends, permits in pairs(counts) do
  if permits > 0 then
    left, oldest = left - permits, math.min(oldest, tonumber(ends))
  end
end
local more = math.min(ARGV[7] - own, left)
if more > 0 then
  own, left = own + more, left - more
  count(own_ends, more)
  shard.later({'HSET', key, home .. ':' .. lapse, format('%d %s', own, own_ends)})
  sku.expire(key, 5000)
end
return sku.answer(left <= 0 and 'spent' or 'done', format('%d %d', own, oldest - shard.now))
