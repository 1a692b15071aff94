-- Corrects a share by what a reconciliation found.
--
-- ARGV[3]  the SKU's generation, and ARGV[4] the shard's epoch, as found
-- ARGV[5]  the share's number of repairs, as found
-- ARGV[6]  to ARGV[9]: the changes to available, held, sold and stocked
-- Answers  'done', 'repeat' if it has been repaired since, 'changed' or 'missing'
--
-- A rerun finds the number of repairs raised.

if not present then
  return answer('missing')
elseif share.generation ~= ARGV[3] or shard.epoch ~= ARGV[4] then
  return answer('changed')
elseif share.repairs ~= ARGV[5] then
  return answer('repeat')
end
add_units(share, tonumber(ARGV[6]))
share.held, share.sold, share.stocked = share.held + ARGV[7], share.sold + ARGV[8], share.stocked + ARGV[9]
share.repairs = share.repairs + 1
emit(shard, sku, format(' repaired %s %s %s\n', ARGV[6], ARGV[7], ARGV[8]))
return answer('done')
