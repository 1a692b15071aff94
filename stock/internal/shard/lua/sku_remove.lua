-- Removes a share of a doomed SKU. Its definition stays for Retention, so that
-- a copy of it that is still on its way does not bring the share back.
--
-- ARGV[3]  the SKU's definition, in the phase 'gone'
-- ARGV[4]  Retention in milliseconds
-- Answers  'done'
--
-- A rerun finds it gone, or of a later generation.

local generation = tonumber(match(ARGV[3], '^%d+'))
if share and (tonumber(share.generation) > generation or not present and tonumber(share.generation) == generation) then
  return answer('done')
end
if present then
  emit(shard, sku, format(' deleted %s %s %s\n', share.stocked, share.held, share.sold))
end
share = unfold(skim_share('0 0 0 0 0 - - 0 0 0 ' .. ARGV[3]))
share.changed = true
later[#later + 1] = {'PEXPIRE', share_key, ARGV[4]}
later[#later + 1] = {'UNLINK', ledger_key, buyers_key}
later[#later + 1] = {'ZREM', catalog_key, 'o' .. sku, 'c' .. sku}
later[#later + 1] = {'ZREM', doomed_key, sku}
return answer('done')
