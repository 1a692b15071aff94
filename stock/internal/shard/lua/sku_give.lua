-- The first step of a transfer: sets units aside for another shard.
--
-- ARGV[3]  the SKU's generation
-- ARGV[4]  the receiver, '<index>:<epoch>', or '' only to apply the notes
-- ARGV[5]  the running total that the receiver has had from this shard
-- ARGV[6]  the most units to give
-- ARGV[7]  the caller's age, against claims
-- Then     notes
-- Answers  'done' with the running total as the more, 'changed' if the
--          SKU or the receiver is no longer the same, or 'overflow'
--
-- A rerun sets more units aside. They still count as available, and anyone can
-- finish the transfer.

if not sku.present or sku.share.generation ~= ARGV[3] then
  return sku.answer('changed')
end
sku.apply_notes(8)
if ARGV[4] == '' then
  return sku.answer('done')
elseif not sku.is_peer(ARGV[4]) then
  return sku.answer('changed')
end

local field = 'to ' .. ARGV[4]
local listed = redis.call('HGET', sku.keys.transfers, field)
local sent = tonumber(listed or 0)
local forgotten = math.max(ARGV[5] - sent, 0) -- a debit that a failover lost
local units = math.max(math.min(tonumber(ARGV[6]), sku.share.available + sku.overdraft - forgotten), 0)
if sku.claimed_against(ARGV[7]) then
  units = 0
end
units = units + forgotten
if sent + units > 9e15 then
  return sku.answer('overflow')
end
if units > 0 or not listed then -- a total of 0 tells that the receiver may have a copy
  sku.share.available, sku.share.exported, sku.changed = sku.share.available - units, sku.share.exported + units, true
  shard.later({'HSET', sku.keys.transfers, field, string.format('%d', sent + units)})
end
return sku.answer('done', string.format('%d', sent + units))
