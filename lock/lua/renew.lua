-- Extends the owner's lease. It follows lock.lua.
--
-- Replies  1, or 0 if the owner does not hold the lock
--
-- A rerun extends it again, and after a release does nothing.

if not holds(owner) then
  return 0
end
extend()
return 1
