-- Blocks a caller, or lifts its block. It follows list.lua.
--
-- ARGV[3]  the caller
-- ARGV[4]  for how many milliseconds; 0 lifts the block
-- ARGV[5]  how many records the list may hold
-- ARGV[6]  the <kept> of the caller's record in the instance's copy, or 0. Redis may just have lost that record.
-- Replies  the new record, 'full', or '' if there was no block to lift
--
-- A rerun writes the same block again, counted from then.

-- A record outlasts its own block by up to this, while the one that it replaced could
-- still be handed back by an instance that has been cut off.
local REMEMBERED = 86400000

local caller, span = ARGV[3], tonumber(ARGV[4])
local old = redis.call('HGET', records, caller)
local old_kept = old and select(3, parse(old)) or tonumber(ARGV[6])
if old_kept <= now and span == 0 then
  return ''
elseif not old and span > 0 and count >= tonumber(ARGV[5]) then
  return 'full'
end

local ends = span > 0 and now + span or 0
local kept = math.max(ends, math.min(old_kept, now + REMEMBERED))
advance(0)
local record = format('%s %d %d %d', caller, head, ends, kept)
put(caller, old, record, kept)
announce()
return record
