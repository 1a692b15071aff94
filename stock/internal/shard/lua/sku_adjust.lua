-- Adds units to a SKU's owner shard, or takes them from it.
--
-- KEYS[9]  the request's record
-- ARGV[4]  the request's ID
-- ARGV[5]  the change
-- ARGV[6]  Retention in milliseconds
-- ARGV[7]  the most that a SKU may have in all
-- Then     notes
-- Answers  'done', 'repeat', 'conflict', 'missing', 'short' or 'overflow'
--
-- A rerun finds the record.

if not present or share.rules.phase == 'doomed' or share.rules.phase == 'unstocked' then
  return answer('missing')
end
apply_notes(8)
local generation, earlier = match(redis.call('GET', KEYS[9]) or '', '^(%d+) (%S+)$')
if generation == share.generation then
  return answer(earlier == ARGV[5] and 'repeat' or 'conflict')
end

local delta = tonumber(ARGV[5])
if delta < 0 and share.available < -delta then
  return answer('short')
elseif share.stocked + delta > tonumber(ARGV[7]) then
  return answer('overflow')
end
add_units(share, delta)
share.stocked = share.stocked + delta
satisfy_claim(share, -delta)
emit(shard, sku, format(' adjusted %s %s\n', ARGV[5], ARGV[4]))
later[#later + 1] = {'SET', KEYS[9], share.generation .. ' ' .. ARGV[5], 'PX', ARGV[6]}
return answer('done')
