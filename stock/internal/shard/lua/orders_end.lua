-- Decides calls on orders that exist: replays, and every later step of their life.
-- The states are H held, D deducted, S confirmed, C cancelled and X expired.

local function parse_order(key, raw)
  local state, position, deadline, forget, marks, text, returned =
    match(raw, '^([HDSCX]) (%d+) (%d+) (%d+) (%S+) (%S+) (%S+)$')
  return state and {
    key = key, name = string.sub(key, name_at), raw = raw, state = state, position = tonumber(position),
    deadline = tonumber(deadline), forget = tonumber(forget), marks = marks, text = text, returned = returned,
  }
end

-- Reads the order's lines. Returns a reply if one of their SKUs cannot be used.
local function load_lines(order)
  order.lines, order.by_name = parse_lines(order.text), {}
  for i, line in ipairs(order.lines) do
    if not line.share then
      return 'declare ' .. order.raw
    elseif line.share == 'unreadable' then
      return 'unreadable'
    end
    -- A SKU that was deleted, and perhaps created again, owes this order nothing.
    local applies = line.share ~= 'absent' and order.position > tonumber(unfold(line.share).since)
    line.mark, line.back = applies and string.sub(order.marks, i, i) or '-', 0
    order.by_name[line.name] = line
  end
  for _, back in ipairs(parse_lines(order.returned)) do
    order.by_name[back.name].back = back.units
  end
end

-- Moves units of one line between columns, and returns the buyer's allowance if asked.
local function move(order, line, units, from, to, frees)
  if line.mark == '-' then
    return
  end
  local share = line.share
  if to == 'available' then
    add_units(share, units)
  elseif to then
    share[to] = share[to] + units
  end
  if to then
    share[from], share.changed = share[from] - units, true
  end
  if frees and line.mark == 'L' then
    count_purchase(share, match(order.name, '^[^:]*'), -units)
  end
  moves = moves + 1
end

local function save(order, kind, marks, lines, request)
  order.raw = format('%s %d %d %d %s %s %s',
    order.state, order.position, order.deadline, order.forget, order.marks, order.text, order.returned)
  put(order.key, order.raw)
  emit(shard, order.name, format(' %s %s %s %s %s\n', kind, marks, lines, request, order.raw))
  return 'done ' .. order.raw
end

-- Ends a hold or undoes a sale, with whatever has not been returned.
local function finish(order, state, kind)
  local failed = load_lines(order)
  if failed then
    return failed
  end
  local held, keeps = order.state == 'H', state == 'S'
  local marks, moved = {}, {}
  for _, line in ipairs(order.lines) do
    local units = line.units - line.back
    if units > 0 then
      move(order, line, units, held and 'held' or 'sold', keeps and 'sold' or 'available', not keeps)
      marks[#marks + 1], moved[#moved + 1] = line.mark, format('%s:%d', line.name, units)
    end
  end
  if held then
    order.forget = forget_at
    ended[#ended + 1], unheld[#unheld + 1] = order.name, order.name
  end
  order.state = state
  if #moved == 0 then
    return save(order, kind, '-', '-', '-')
  end
  return save(order, kind, table.concat(marks), order.returned == '-' and '=' or table.concat(moved, ','), '-')
end

local function take_back(order, shape, request_key, request)
  local failed = load_lines(order)
  if failed then
    return failed
  end
  for _, wanted in ipairs(shape.lines) do
    local line = order.by_name[wanted.name]
    local left = line and line.units - line.back or 0
    if wanted.units > left then
      return format('excess %s %d', wanted.name, left)
    end
  end
  local restock, marks, returned = shape.number == '1', {}, {}
  for i, wanted in ipairs(shape.lines) do
    local line = order.by_name[wanted.name]
    move(order, line, wanted.units, 'sold', restock and 'available', true)
    line.back, marks[i] = line.back + wanted.units, line.mark
  end
  for _, line in ipairs(order.lines) do
    returned[#returned + 1] = line.back > 0 and format('%s:%d', line.name, line.back) or nil
  end
  order.returned = table.concat(returned, ',')
  written[request_key] = request
  later[#later + 1] = {'SET', request_key, request, 'PX', ARGV[4]}
  return save(order, restock and 'restocked' or 'returned', table.concat(marks), shape.text, match(shape.request, '%S+$'))
end

-- Decides any call but a new order. raw is false for an order that is not known.
local function follow_up(shape, key, raw)
  local verb, order = shape.verb, raw and parse_order(key, raw)
  if raw and not order then
    return 'unreadable'
  end
  if order and order.state == 'H' and order.deadline <= now then
    local reply = finish(order, 'X', 'expired')
    if order.state ~= 'X' or verb == 'expire' then
      return reply
    end
  end
  local state = order and order.state

  if verb == 'return' then
    local request_key, request = KEYS[tonumber(match(shape.request, '%d+'))], shape.number .. ' ' .. shape.text
    local earlier = written[request_key] or redis.call('GET', request_key)
    if earlier then
      return earlier == request and 'repeat ' .. (order and order.raw or '') or 'conflict'
    elseif state == 'D' or state == 'S' then
      return take_back(order, shape, request_key, request)
    end
  elseif verb == 'cancel' and not order then
    -- The order may still be on its way. This marker will refuse it.
    order = parse_order(key, format('C %d 0 %d - - -', shard.position, forget_at))
    ended[#ended + 1] = order.name
    return save(order, 'cancelled', '-', '-', '-')
  elseif verb == 'cancel' and (state == 'H' or state == 'D') then
    return finish(order, 'C', state == 'H' and 'cancelled' or 'undone')
  elseif verb == 'confirm' and state == 'H' then
    return finish(order, 'S', 'confirmed')
  elseif verb == 'extend' and state == 'H' and now + shape.number > order.deadline then
    order.deadline = now + shape.number
    deadlines[#deadlines + 1] = format('%d', order.deadline)
    deadlines[#deadlines + 1] = order.name
    return save(order, 'extended', '-', '-', '-')
  elseif verb == 'expire' and state ~= 'H' then
    -- Only damage leaves a deadline without its hold, and it must not block the sweep.
    unheld[#unheld + 1], shard.changed = string.sub(key, name_at), true
  end
  return order and 'found ' .. order.raw or 'unknown'
end
