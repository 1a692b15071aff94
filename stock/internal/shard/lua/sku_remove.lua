-- Removes a share of a doomed SKU. Its definition stays for Retention, so that
-- a copy of it that is still on its way does not bring the share back. On the owner
-- it stays for good, so that a Create does not.
--
-- ARGV[3]  the SKU's definition, in the phase 'gone'
-- ARGV[4]  Retention in milliseconds, or '' on the owner
-- Answers  'done', or 'repeat' if it is gone
--
-- A rerun finds it gone, or of a later generation.

local generation = tonumber(string.match(ARGV[3], '^%d+'))
if sku.share and tonumber(sku.share.generation) > generation then
  return sku.answer('done')
elseif sku.share and not sku.present and tonumber(sku.share.generation) == generation then
  return sku.repeated(string.format('%d', sku.share.since))
end
if sku.present then
  sku.emit(string.format('deleted %d %d %d', sku.share.stocked, sku.share.held, sku.share.sold))
end
sku.start(ARGV[3])
sku.share.since = shard.position -- for a repeat, which recalls the event
if ARGV[4] == '' then -- the release that wrote v1 gave an earlier deletion a deadline
  shard.later({'ZREM', KEYS[9], 's:' .. sku.name})
else
  sku.expire(sku.keys.share, ARGV[4])
end
shard.later({'UNLINK', sku.keys.transfers, sku.keys.buyers})
shard.later({'ZREM', sku.keys.catalog, 'o' .. sku.name, 'c' .. sku.name})
shard.later({'ZREM', sku.keys.doomed, sku.name})
return sku.answer('done')
