-- Takes back records that Redis has lost. It follows list.lua.
--
-- ARGV[3…] the records
-- Replies  how many were missing
--
-- A rerun finds none missing.

local restored = 0
for i = 3, #ARGV do
  local caller, stamp, kept = parse(ARGV[i])
  local old = redis.call('HGET', records, caller)
  if kept > now and (not old or select(2, parse(old)) < stamp) then
    advance(stamp)
    put(caller, old, ARGV[i], kept)
    restored = restored + 1
  end
end
if restored > 0 then
  announce()
end
return restored
