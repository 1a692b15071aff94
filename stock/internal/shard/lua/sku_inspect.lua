-- Reads a share and its transfers, after bringing its copy of the definition up to date.
--
-- ARGV[3]  the definition, or '' to change nothing
-- Answers  'done', with the transfers' fields and values as the more
--
-- Only a later definition replaces the one in place, so reruns and stragglers
-- change nothing. That of a deleted SKU stays behind for this purpose.

local generation, version = string.match(ARGV[3], '^(%d+) (%d+) ')
if not generation then
  -- only reading
elseif not sku.share or not sku.present and tonumber(generation) > tonumber(sku.share.generation) then
  sku.start(ARGV[3], 'c')
elseif sku.present and generation == sku.share.generation and tonumber(version) > tonumber(sku.share.version) then
  sku.redefine(ARGV[3])
end
return sku.answer('done', redis.call('HGETALL', sku.keys.transfers))
