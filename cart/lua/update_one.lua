-- The commonest update, a new quantity for one line that stays, without the tables
-- and closures of lines.lua. Anything else, every refusal and resend too, falls through to
-- update.lua, which describes the arguments.

if #ARGV == 11 and exists and ARGV[10] == '' and not tonumber(ARGV[9]) and not has_applied(ARGV[8]) then
  local verb, number, name, new_attributes = string.match(ARGV[11], '^(%l+) (%S+) (%S+) (%S+)$')
  local _, name_end = find(raw, '\n' .. name .. ' ', header_end, true)
  if name_end and (verb == 'add' or verb == 'set') then
    local _, to, before, selected, attributes = find(raw, '^(%d+) ([01]) %d+ (%S+)', name_end + 1)
    -- A line past lines_end belongs to a merge.
    local quantity = to and to <= lines_end and number + (verb == 'add' and before or 0) or 0
    if quantity > 0 and quantity <= tonumber(ARGV[6]) then
      local lines = sub(raw, header_end + 1, name_end) .. format('%d %s %d ', quantity, selected, now)
        .. (new_attributes == '=' and attributes or new_attributes) .. sub(raw, to + 1, lines_end)
      return write(lines, tonumber(count), stored_merges(), ARGV[8], ARGV[9] == 'brief')
    end
  end
end
