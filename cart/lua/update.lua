-- Applies a list of operations, all or none.
--
-- ARGV[8]  the update's ID, of ten characters
-- ARGV[9]  'lasting' for the caller's ID, and 'brief' for one that the Store made up.
--          When the Store resends that: the most milliseconds since it first sent it
-- ARGV[10] the version that the cart must have, or ''
-- Then     the operations: '<verb> <number> <line's name> <attributes, or = to keep>'
-- Replies  the cart, or '' if there is none
--          {'version', the cart's}, {'quantity', wanted, name} or {'lines', wanted}
--          {'forgotten'} if a resend cannot tell whether it is the first to arrive
--
-- A rerun finds the ID in the cart, and changes nothing. A resend's ID is lasting,
-- and worth a cart with no lines, since the first attempt may still be on its way.

local brief, first_sent_ago = ARGV[9] == 'brief', tonumber(ARGV[9])

if has_applied(ARGV[8]) then
  return unchanged()
elseif first_sent_ago and dot and #raw - dot >= BRIEF_SIZE and written + first_sent_ago >= now then
  return {'forgotten'} -- later updates may have pushed the first attempt's ID out
elseif ARGV[10] ~= '' and ARGV[10] ~= (exists and version or '0') then
  return {'version', exists and version or '0'}
end

local function select_line(line, flag)
  if line.selected ~= flag then
    line.selected, line.updated = flag, now
  end
end

for i = 11, #ARGV do
  local verb, number, name, attributes = string.match(ARGV[i], '^(%l+) (%S+) (%S+) (%S+)$')
  if verb == 'add' or verb == 'set' then
    local line = line_of(name)
    set_quantity(line, number + (verb == 'add' and line.quantity or 0))
    if attributes ~= '=' then
      line.attributes = attributes
    end
  elseif verb == 'select' then
    select_line(line_of(name), number)
  elseif verb == 'selectall' then
    select_all = number
    for _, line in ipairs(touched) do
      select_line(line, number)
    end
  else
    cleared, line_count = true, 0
    for _, line in ipairs(touched) do
      line.quantity = 0
    end
  end
end
if damaged then
  return {'unreadable'}
end

-- Limits refuse only growth, so that lowering one traps no cart.
for i = 1, #touched do
  local line = touched[i]
  if line.quantity > max_quantity and line.quantity > line.before then
    return {'quantity', format('%d', line.quantity), line.name}
  end
end
if line_count > max_lines and line_count > count_before then
  return {'lines', format('%d', line_count)}
end

if not exists and line_count == 0 and brief then
  return ''
end
return write(edited_lines(), line_count, stored_merges(), ARGV[8], brief)
