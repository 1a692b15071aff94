-- The first step of a merge: moves the guest's lines into a pending merge.
--
-- ARGV[6]  the merge's ID
-- ARGV[7]  '<user> <mode>'
-- Replies  {'pending', the cart, merge}: this merge, an earlier one that must end first, or ''
--
-- A rerun finds the merge pending, or its ID in the cart.

if pending == '' and stored_lines() ~= '' and not has_applied(ARGV[6]) then
  pending = ARGV[6] .. ' ' .. ARGV[7] .. stored_lines()
  return {'pending', write('', 0, merges(), ARGV[6]), pending}
end
return {'pending', exists and raw or '', pending}
