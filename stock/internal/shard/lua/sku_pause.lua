-- Pauses or resumes a SKU on its owner shard. Its rules stay, so there is no event.
--
-- ARGV[3]  the definition that the caller read
-- ARGV[4]  the new one
-- ARGV[5]  the milliseconds for which nobody else may pause it anew, or 0
-- Answers  'done', 'short' if it is below zero and so cannot resume, or 'changed' if
--          the definition is another, or a count or another caller still has time
--
-- A rerun finds it changed.

local pauses = string.find(ARGV[4], ' pause=', 1, true)
local turn_ends = tonumber(string.match(ARGV[3], ' turn=(%d+)') or 0)
if not sku.present or sku.share.definition ~= ARGV[3] or sku.being_counted() or pauses and turn_ends > shard.now then
  return sku.answer('changed')
elseif not pauses and sku.share.available < 0 then
  return sku.answer('short')
end
sku.redefine(ARGV[5] == '0' and ARGV[4] or string.format('%s turn=%d', ARGV[4], shard.now + ARGV[5]))
return sku.answer('done')
