-- Takes one of the two steps of a count, on the SKU's owner shard. The first pauses
-- the SKU. The second sets its units, and leaves it paused until its debts are paid.
--
-- KEYS[10] the request's record
-- ARGV[3]  the request's ID
-- ARGV[4]  the units on the shelf
-- ARGV[5]  for the first step, the milliseconds for which nobody else may end the pause.
--          For the second, those for which the request is remembered
-- ARGV[6]  only for the second: the definition under which the shards were read
-- ARGV[7]  and the units that the SKU is to have in all, those sold included
-- Answers  'done', 'repeat', 'conflict', 'missing', or 'changed' if the definition has
--
-- A rerun of the first step shares the pause. One of the second finds the record.

local share = sku.share
if not sku.present or share.phase == 'doomed' or share.phase == 'unstocked' then
  return sku.answer('missing')
end
local known = sku.known_request(ARGV[4])
if known then
  return known
end

local function pause(ends)
  local rest = string.gsub(string.match(share.definition, '^%d+ %d+ (.*)'), ' pause=%d+', '')
  sku.redefine(string.format('%s %d %s pause=%d', share.generation, share.version + 1, rest, ends))
end

if not ARGV[6] then
  if not sku.being_counted() then
    pause(shard.now + ARGV[5])
  end
  return sku.answer('done')
elseif share.definition ~= ARGV[6] then
  return sku.answer('changed')
end

local delta = ARGV[7] - share.stocked
sku.add_units(delta)
share.stocked = share.stocked + delta
pause(0)
sku.emit(string.format('counted %d %s %s %s', delta, ARGV[4], ARGV[3], share.definition))
sku.remember_request(ARGV[4], ARGV[5])
return sku.answer('done')
