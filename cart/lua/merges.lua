-- A cart's part in merges: '<applied>|<cut>|<pending>', or '' for none.
--
--   applied  the IDs of the last 2,000 merges into it, apart from those of updates
--            so that a busy cart does not forget a merge that was cut short
--   cut      the lines that the last of them cut
--   pending  '<ID> <user> <mode>' and the lines on their way out of it

local applied, last_cut, pending = string.match(stored_merges(), '^([^|]*)|([^|]*)|([^|]*)$')
if not applied then
  if stored_merges() ~= '' then
    return {'unreadable'}
  end
  applied, last_cut, pending = '', '', ''
end

local function merges()
  local text = applied .. '|' .. last_cut .. '|' .. pending
  return text == '||' and '' or text
end
