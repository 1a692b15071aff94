-- Corrects a share by what a reconciliation found.
--
-- ARGV[4]  the SKU's generation, and ARGV[5] the shard's epoch, as found
-- ARGV[6]  the share's number of repairs, as found
-- ARGV[7]  to ARGV[10]: the changes to available, held, sold and stocked
-- Answers  'done', 'repeat' if it has been repaired since, 'changed' or 'missing'
--
-- A rerun finds the number of repairs raised.

if not present then
  return answer('missing')
elseif share.generation ~= ARGV[4] or shard.epoch ~= ARGV[5] then
  return answer('changed')
elseif share.repairs ~= ARGV[6] then
  return answer('repeat')
end
add_units(share, tonumber(ARGV[7]))
share.held, share.sold, share.stocked = share.held + ARGV[8], share.sold + ARGV[9], share.stocked + ARGV[10]
share.repairs = share.repairs + 1
emit(shard, sku, format(' repaired %s %s %s\n', ARGV[7], ARGV[8], ARGV[9]))
return answer('done')
