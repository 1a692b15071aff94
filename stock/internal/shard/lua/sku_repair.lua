-- Corrects a share by what a reconciliation found.
--
-- ARGV[3]  the SKU's generation, and ARGV[4] the shard's epoch, as found
-- ARGV[5]  the share's number of repairs, as found
-- ARGV[6]  to ARGV[9]: the changes to available, held, sold and stocked
-- Answers  'done', 'repeat' if it has been repaired since, 'changed' or 'missing'
--
-- A rerun finds the number of repairs raised.

if not sku.present then
  return sku.answer('missing')
elseif sku.share.generation ~= ARGV[3] or shard.epoch ~= ARGV[4] then
  return sku.answer('changed')
elseif sku.share.repairs ~= tonumber(ARGV[5]) then
  return sku.answer('repeat')
end
sku.add_units(tonumber(ARGV[6]))
sku.share.held, sku.share.sold, sku.share.stocked = sku.share.held + ARGV[7], sku.share.sold + ARGV[8], sku.share.stocked + ARGV[9]
sku.share.repairs = sku.share.repairs + 1
sku.emit(string.format('repaired %s %s %s', ARGV[6], ARGV[7], ARGV[8]))
return sku.answer('done')
