-- Edits a cart's lines. Only those that are touched are parsed; the others are
-- copied as text.
--
-- ARGV[6]  MaxQuantity
-- ARGV[7]  MaxLines

local max_quantity, max_lines = tonumber(ARGV[6]), tonumber(ARGV[7])
local lines = stored_lines()
local count_before = exists and tonumber(count) or 0
local line_count = count_before

local by_name = {}
local touched = {} -- in the order of the operations
local appended = {} -- new lines; one that was removed and added again is here twice
local cleared, damaged = false, false
local select_all -- the flag for lines that have not been touched yet
local offsets -- by name, once searching for each line would cost more

local function offset_of(name)
  if #touched == 8 then
    offsets = {}
    for from, other in string.gmatch(lines, '()\n(%S+)') do
      offsets[other] = from
    end
  end
  if offsets then
    return offsets[name]
  end
  return find(lines, '\n' .. name .. ' ', 1, true)
end

local function line_of(name)
  local line = by_name[name]
  if line then
    return line
  end
  local from = offset_of(name)
  local _, to, quantity, selected, updated, attributes
  if from then
    _, to, quantity, selected, updated, attributes = find(lines, '^(%d+) ([01]) (%d+) (%S+)', from + #name + 2)
    damaged = damaged or not to
  end
  quantity = to and tonumber(quantity) or 0
  line = {
    name = name, from = to and from, to = to, before = quantity, quantity = cleared and 0 or quantity,
    selected = selected, updated = updated, attributes = attributes,
  }
  if select_all and select_all ~= selected then
    line.selected, line.updated = select_all, now
  end
  by_name[name], touched[#touched + 1] = line, line
  return line
end

local function set_quantity(line, quantity)
  if quantity > 0 and line.quantity == 0 then
    appended[#appended + 1] = line
    line.place, line.selected, line.attributes = #appended, '1', '-'
    line_count = line_count + 1
  elseif quantity <= 0 and line.quantity > 0 then
    line_count = line_count - 1
  end
  line.quantity, line.updated = math.max(quantity, 0), now
end

local function format_line(line)
  return format('\n%s %d %s %d ', line.name, line.quantity, line.selected, line.updated) .. line.attributes
end

local function untouched(from, to)
  local text = sub(lines, from, to)
  if select_all then
    local other = select_all == '1' and '0' or '1'
    text = string.gsub(text, '(\n%S+ %d+) ' .. other .. ' %d+', format('%%1 %s %d', select_all, now))
  end
  return text
end

local function edited_lines()
  local parts, stored, at = {}, {}, 1
  if not cleared then
    for i = 1, #touched do
      if touched[i].from then
        stored[#stored + 1] = touched[i]
      end
    end
    if #stored > 1 then
      table.sort(stored, function(a, b) return a.from < b.from end)
    end
    for i = 1, #stored do
      local line = stored[i]
      parts[#parts + 1] = untouched(at, line.from - 1)
      parts[#parts + 1] = line.quantity > 0 and not line.place and format_line(line) or ''
      at = line.to + 1
    end
    parts[#parts + 1] = untouched(at, -1)
  end
  for i = 1, #appended do
    local line = appended[i]
    parts[#parts + 1] = line.quantity > 0 and line.place == i and format_line(line) or ''
  end
  return table.concat(parts)
end
