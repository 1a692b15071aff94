-- The second step: adds a pending merge's lines to the user's cart, within the limits.
--
-- ARGV[8]  the merge's ID
-- ARGV[9]  the mode: 'add' or 'max'
-- ARGV[10] the guest's lines
-- Replies  {'merged', the cart, the lines that were cut}
--
-- A rerun finds the ID among the cart's merges.

local id = ARGV[8]
if find(applied, id, 1, true) then
  return {'merged', unchanged(), sub(applied, -#id) == id and last_cut or ''}
end

local cut = {}
for name, quantity, selected, updated, attributes in string.gmatch(ARGV[10], '\n(%S+) (%d+) ([01]) (%d+) (%S+)') do
  local line = line_of(name)
  local had = line.quantity
  local wanted = ARGV[9] == 'add' and had + quantity or math.max(had, tonumber(quantity))
  local kept = math.min(wanted, math.max(max_quantity, had))
  if had == 0 and line_count >= max_lines then
    kept = 0
  end
  if kept > had then
    set_quantity(line, kept)
  end
  if had == 0 then
    line.selected, line.attributes = selected, attributes
  end
  if kept < wanted then
    cut[#cut + 1] = format('\n%s %d %s %s -', name, wanted - kept, selected, updated)
  end
end
if damaged then
  return {'unreadable'}
end

applied, last_cut = sub(applied, #id - LASTING_SIZE) .. id, table.concat(cut)
return {'merged', write(edited_lines(), line_count, merges(), ''), last_cut}
