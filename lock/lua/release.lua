-- Gives up the lock or a place in its queue, and hands the lock on.
--
-- With an owner that nobody is, it only clears away what is overdue.
--
-- ARGV[3]  given if a request of this owner may still be on its way
-- Replies  1 if the owner held the lock, or else 0
--
-- A rerun finds another holder, or none.

local holder = read_holder()
local held = holder == owner

-- Either way the first write removes, so that a full Redis allows the rest.
if held then
  redis.call('DEL', holder_key)
else
  leave_queue(owner)
end
if ARGV[3] then
  redis.call('SET', gave_up_key, '1', 'PX', ttl)
end
if held or not holder then
  hand_on()
end
return held and 1 or 0
