-- Reads a share and its ledger, after bringing its copy of the definition up to date.
--
-- ARGV[3]  the definition, or '' to change nothing
-- Answers  'done', with the ledger's fields and values as a fourth element
--
-- Only a later definition replaces the one in place, so reruns and stragglers
-- change nothing. That of a deleted SKU stays behind for this purpose.

local generation, version = match(ARGV[3], '^(%d+) (%d+) ')
if not generation then
  -- only reading
elseif not share or not present and tonumber(generation) > tonumber(share.generation) then
  start_share(ARGV[3], 'c')
elseif present and generation == share.generation and tonumber(version) > tonumber(share.version) then
  redefine(ARGV[3])
end
return answer('done', redis.call('HGETALL', ledger_key))
