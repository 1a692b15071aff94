-- Replaces a SKU's definition on its owner shard.
--
-- ARGV[3]  the definition that the caller read
-- ARGV[4]  the new one
-- ARGV[5]  when the SKU is to be deleted, or 0
-- Answers  'done', or 'changed' if the definition is no longer the one read
--
-- A rerun finds it changed.

if not sku.present or sku.share.definition ~= ARGV[3] then
  return sku.answer('changed')
end
sku.redefine(ARGV[4])
if sku.share.phase == 'frozen' then -- Delete begins here, and must be able to finish
  shard.check_rights('ZADD', KEYS[9], '0', '')
  shard.check_rights('UNLINK', sku.keys.transfers)
end
sku.emit(string.format('defined %s', ARGV[4]))
shard.later(ARGV[5] == '0' and {'ZREM', sku.keys.doomed, sku.name} or {'ZADD', sku.keys.doomed, ARGV[5], sku.name})
return sku.answer('done')
