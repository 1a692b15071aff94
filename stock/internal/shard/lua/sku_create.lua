-- Creates a SKU on its owner shard, with all its units.
--
-- ARGV[3]  the units
-- ARGV[4]  the definition, less its generation
-- Answers  'done', or 'exists' with what is there
--
-- A rerun finds that it exists.

if not present then
  start_share(format('%d %s', shard.position, ARGV[4]), 'o')
elseif share.rules.phase == 'unstocked' then -- a restore kept its orders, and charged them to this share
  redefine(format('%s %d %s', share.generation, share.version + 1, match(ARGV[4], '^%d+ (.*)')))
else
  return answer('exists')
end
share.stocked = ARGV[3]
add_units(share, tonumber(ARGV[3]))
emit(shard, sku, format(' created %s %s\n', ARGV[3], share.definition))
return answer('done')
