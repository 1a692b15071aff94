-- The commonest update, a new quantity for one line that stays, in a straight line and
-- with one concatenation. Anything else, every refusal and resend too, falls through to
-- update.lua, which describes the arguments.
--
-- It leaves the cart's entry among the deadlines alone: a write counts by its own time.

local lasting_end = dot and dot - 1 or #raw
local is_brief = ARGV[9] == 'brief'
if #ARGV == 11 and exists and ARGV[10] == ''
  and (is_brief and dot or ARGV[9] == 'lasting' and lasting_end - ids_at + 1 < LASTING_SIZE)
  and not find(raw, ARGV[8], ids_at, true) then
  local _, _, verb, number, name, new_attributes = find(ARGV[11], '^(%l+) (%S+) (%S+) (%S+)$')
  local _, name_end = find(raw, '\n' .. name .. ' ', header_end, true)
  if name_end and (verb == 'add' or verb == 'set') then
    local _, to, before, selected, attributes = find(raw, '^(%d+) ([01]) %d+ (%S+)', name_end + 1)
    -- A line past lines_end belongs to a merge.
    local quantity = to and to <= lines_end and number + (verb == 'add' and before or 0) or 0
    if quantity > 0 and quantity <= tonumber(ARGV[6]) then
      local id, now_text = ARGV[8], format('%d', now)
      local line = format('%d ', quantity) .. selected .. ' ' .. now_text .. ' '
        .. (new_attributes == '=' and attributes or new_attributes)
      -- The rest of the text, with the ID at the end of its kind, is head, one and other.
      local head, one, other, pushed_out
      if is_brief then
        pushed_out = #raw - dot >= BRIEF_SIZE and #id or 0
        head, one, other = sub(raw, to + 1, dot), sub(raw, dot + 1 + pushed_out), id
      else
        pushed_out = 0
        head, one, other = sub(raw, to + 1, lasting_end), id, sub(raw, lasting_end + 1)
      end
      local next_version = version + 1
      local text = format('v1 cart %d %s %s %d %s %d', next_version > now_us and next_version or now_us, now_text, count,
        lines_end - header_end + #line - (to - name_end), merges_size, #raw - ids_at + 1 + #id - pushed_out)
        .. sub(raw, header_end + 1, name_end) .. line .. head .. one .. other
      if doubt_key then
        redis.call('ZADD', index_key, 'NX', format('%d', now_us), ARGV[3])
      end
      redis.call('SET', key, text)
      return text
    end
  end
end
