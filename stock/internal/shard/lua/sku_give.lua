-- The first step of a transfer: sets units aside for another shard.
--
-- ARGV[3]  the SKU's generation
-- ARGV[4]  the receiver, '<index>:<epoch>', or '' only to apply the notes
-- ARGV[5]  the running total that the receiver has had from this shard
-- ARGV[6]  the most units to give
-- ARGV[7]  the caller's age, against claims
-- Then     notes
-- Answers  'done' with the running total as a fourth element, 'changed' if the
--          SKU or the receiver is no longer the same, or 'overflow'
--
-- A rerun sets more units aside. They still count as available, and anyone can
-- finish the transfer.

if not present or share.generation ~= ARGV[3] then
  return answer('changed')
end
apply_notes(8)
if ARGV[4] == '' then
  return answer('done')
elseif not is_peer(peers_key, ARGV[4]) then
  return answer('changed')
end

local field = 'to ' .. ARGV[4]
local listed = redis.call('HGET', ledger_key, field)
local sent = tonumber(listed or 0)
local forgotten = math.max(ARGV[5] - sent, 0) -- a debit that a failover lost
local units = math.max(math.min(tonumber(ARGV[6]), share.available - forgotten), 0)
if claimed_against(share, ARGV[7]) then
  units = 0
end
units = units + forgotten
if sent + units > 9e15 then
  return answer('overflow')
end
if units > 0 or not listed then -- a total of 0 tells that the receiver may have a copy
  share.available, share.exported, share.changed = share.available - units, share.exported + units, true
  later[#later + 1] = {'HSET', ledger_key, field, format('%d', sent + units)}
end
return answer('done', format('%d', sent + units))
