-- Takes one step of a move on the SKU's owner shard: 'sent' and then 'delivered' in the
-- store that gives, and between them 'received' in the store that gets.
--
-- KEYS[10] the moves, and KEYS[11] those in transit
-- ARGV[3]  the step
-- ARGV[4]  the move's field: see record.Move
-- ARGV[5]  the move
-- ARGV[6]  '1' to take the step, or '0' to ask whether it could be taken
-- ARGV[7]  the most that a SKU may have in all
-- Then     notes
-- Answers  'done', 'new' if it only asked, 'missing', 'short', 'overflow', 'conflict'
--          or 'repeat'. With the last two, the more is the latest step.
--
-- A rerun finds the field, which outlives the SKU.

local step, field, move, share = ARGV[3], ARGV[4], ARGV[5], sku.share
local words = string.sub(move, #sku.name + 2)
local units = tonumber(string.match(words, '^%d+'))
local latest, position, earlier = string.match(redis.call('HGET', KEYS[10], field) or '', '^(%l+) (%d+) (.+)$')

-- The field keeps the position of the first step. That one moved the units, so a repeat must recall it.
local function note_step()
  sku.emit(step .. ' ' .. words)
  shard.later({'HSET', KEYS[10], field, step .. string.format(' %d ', position or shard.position) .. move})
end

if latest and earlier ~= move then
  return sku.answer('conflict', latest)
elseif latest == 'sent' and step == 'delivered' then -- the SKU may be gone, so this leaves its share alone
  note_step()
  shard.later({'ZREM', KEYS[11], move})
  local written_at, entry = shard.commit({})
  return {written_at, entry, 'done', shard.raw, ''}
elseif latest then
  return sku.repeated(position, latest)
elseif step == 'delivered' or not sku.present or share.phase == 'doomed' or share.phase == 'unstocked' then
  return sku.answer('missing')
end

sku.apply_notes(8)
local delta = step == 'sent' and -units or units
if share.stocked + delta > tonumber(ARGV[7]) then
  return sku.answer('overflow')
elseif ARGV[6] == '0' then
  return sku.answer('new')
elseif step == 'sent' and share.available < units then
  return sku.answer('short')
end

sku.add_units(delta)
share.stocked = share.stocked + delta
if step == 'sent' then
  shard.later({'ZADD', KEYS[11], '0', move})
  if units >= tonumber(string.match(share.claim, '%d+$') or 0) then -- it has met the claim
    share.claim = '-'
  end
end
note_step()
return sku.answer('done')
