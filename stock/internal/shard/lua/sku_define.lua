-- Replaces a SKU's definition on its owner shard.
--
-- ARGV[3]  the definition that the caller read
-- ARGV[4]  the new one
-- ARGV[5]  when the SKU is to be deleted, or 0
-- Answers  'done', or 'changed' if the definition is no longer the one read
--
-- A rerun finds it changed.

if not present or share.definition ~= ARGV[3] then
  return answer('changed')
end
redefine(ARGV[4])
if share.rules.phase == 'frozen' then -- Delete begins here, and must be able to finish
  check_rights('PEXPIRE', share_key, '1')
  check_rights('UNLINK', ledger_key)
end
emit(shard, sku, format(' defined %s\n', ARGV[4]))
later[#later + 1] = ARGV[5] == '0' and {'ZREM', doomed_key, sku} or {'ZADD', doomed_key, ARGV[5], sku}
return answer('done')
