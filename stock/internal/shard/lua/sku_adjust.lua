-- Adds units to a SKU's owner shard, or takes them from it.
--
-- KEYS[9]  the request's record
-- ARGV[3]  the request's ID
-- ARGV[4]  the change
-- ARGV[5]  Retention in milliseconds
-- ARGV[6]  the most that a SKU may have in all
-- Then     notes
-- Answers  'done', 'repeat', 'conflict', 'missing', 'short' or 'overflow'
--
-- A rerun finds the record.

if not present or share.rules.phase == 'doomed' or share.rules.phase == 'unstocked' then
  return answer('missing')
end
apply_notes(7)
local generation, earlier = match(redis.call('GET', KEYS[9]) or '', '^(%d+) (%S+)$')
if generation == share.generation then
  return answer(earlier == ARGV[4] and 'repeat' or 'conflict')
end

local delta = tonumber(ARGV[4])
if delta < 0 and share.available < -delta then
  return answer('short')
elseif share.stocked + delta > tonumber(ARGV[6]) then
  return answer('overflow')
end
add_units(share, delta)
share.stocked = share.stocked + delta
satisfy_claim(share, -delta)
emit(shard, sku, format(' adjusted %s %s\n', ARGV[4], ARGV[3]))
later[#later + 1] = {'SET', KEYS[9], share.generation .. ' ' .. ARGV[4], 'PX', ARGV[5]}
return answer('done')
