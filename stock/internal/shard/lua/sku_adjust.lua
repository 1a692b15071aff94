-- Adds units to a SKU's owner shard, or takes them from it.
--
-- KEYS[10] the request's record
-- ARGV[3]  the request's ID
-- ARGV[4]  the change
-- ARGV[5]  Retention in milliseconds
-- ARGV[6]  the most that a SKU may have in all
-- Then     notes
-- Answers  'done', 'repeat', 'conflict', 'missing', 'short' or 'overflow'
--
-- A rerun finds the record.

local share, delta = sku.share, tonumber(ARGV[4])
if not sku.present or share.phase == 'doomed' or share.phase == 'unstocked' then
  return sku.answer('missing')
end
sku.apply_notes(7)
local known = sku.known_request(ARGV[4])
if known then
  return known
elseif delta < 0 and share.available < -delta then
  return sku.answer('short')
elseif share.stocked + delta > tonumber(ARGV[6]) then
  return sku.answer('overflow')
end

sku.add_units(delta)
share.stocked = share.stocked + delta
if -delta >= tonumber(string.match(share.claim, '%d+$') or 0) then -- it has met the claim
  share.claim = '-'
end
sku.emit('adjusted ' .. ARGV[4] .. ' ' .. ARGV[3])
sku.remember_request(ARGV[4], ARGV[5])
return sku.answer('done')
