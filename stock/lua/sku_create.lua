-- Creates a SKU on its origin shard, with all its units.
--
-- ARGV[4]  the units
-- ARGV[5]  the definition, less its generation
-- Answers  'done', or 'exists' with what is there
--
-- A rerun finds that it exists.

if present then
  return answer('exists')
end
start_share(format('%d %s', shard.position, ARGV[5]), 'o')
share.stocked = ARGV[4]
add_units(share, tonumber(ARGV[4]))
emit(shard, sku, format(' created %s %s\n', ARGV[4], share.definition))
return answer('done')
