-- Gives up the lock or a place in its queue, and hands the lock on.
--
-- With an owner that nobody is, it only clears away what is overdue.
--
-- ARGV[3]  and ARGV[4] are options:
--          'tombstone'  a request of this owner may still be on its way
--          'quiet'      holders may have yet to hand their locks back, so nobody is let in
-- Replies  1 if the owner held the lock, or else 0
--
-- A rerun finds that the owner does not hold it.

local held = holds(owner)

-- Either way the first write removes, so that a full Redis allows the rest.
if held then
  vacate(owner)
else
  leave_queue(owner)
end
if ARGV[3] == 'tombstone' then
  redis.call('SET', gave_up_key, '1', 'PX', ttl)
end
if ARGV[#ARGV] ~= 'quiet' then
  hand_on()
end
return held and 1 or 0
