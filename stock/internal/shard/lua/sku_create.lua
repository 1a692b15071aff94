-- Creates a SKU on its owner shard, with all its units.
--
-- ARGV[3]  the units
-- ARGV[4]  the definition, less its generation
-- ARGV[5]  '1' to create it even if it was deleted
-- Answers  'done', or 'repeat' with what is there
--
-- A rerun finds that it exists, or was deleted.

if not sku.share or not sku.present and ARGV[5] == '1' then
  sku.start(string.format('%d %s', shard.position, ARGV[4]), 'o')
elseif sku.share.phase == 'unstocked' then -- a restore kept its orders, and charged them to this share
  sku.redefine(string.format('%s %d %s', sku.share.generation, sku.share.version + 1, string.match(ARGV[4], '^%d+ (.*)')))
else
  return sku.repeated(sku.present and sku.share.generation or '')
end
sku.share.stocked = tonumber(ARGV[3])
sku.add_units(tonumber(ARGV[3]))
sku.emit(string.format('created %s %s', ARGV[3], sku.share.definition))
return sku.answer('done')
