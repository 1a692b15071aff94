-- The last step: drops the pending merge from the guest's cart.
--
-- ARGV[6]  the merge's ID
-- Replies  the cart, or '' if there is none
--
-- A rerun finds it gone, or another in its place.

if sub(pending, 1, #ARGV[6]) == ARGV[6] then
  pending = ''
  return write(stored_lines(), tonumber(count), merges(), '')
end
return exists and raw or ''
