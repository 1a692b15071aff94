-- Decides new orders. What depends only on an order's shape is worked out once.

local max_backlog = tonumber(ARGV[6])
local second = math.floor(now / 1000)

-- Returns the refusal that meets every order of this shape, if there is one.
local function bar(shape)
  local lines, missing = shape.lines, {}
  for i = 1, #lines do
    if lines[i].share == 'unreadable' then
      return 'unreadable'
    elseif lines[i].share == 'absent' or lines[i].share.phase == 'doomed' then
      missing[#missing + 1] = lines[i].name .. ':0'
    end
  end
  if #missing > 0 then
    return 'missing ' .. table.concat(missing, ',')
  end

  local marks = {}
  for i = 1, #lines do
    local share = lines[i].share
    if share.phase ~= 'open' or share.opens ~= '0' and now < tonumber(share.opens)
      or share.closes ~= '0' and now >= tonumber(share.closes) then
      return format('closed %s %s %s', lines[i].name, share.opens, share.closes)
    end
    marks[i] = share.limit > 0 and 'L' or '+'
    shape.limited = shape.limited or share.limit > 0
    shape.rated = shape.rated or share.rate ~= '0'
  end
  shape.marks = table.concat(marks)
  return false
end

local function over_limit(lines, buyer)
  for i = 1, #lines do
    local line = lines[i]
    local share = line.share
    if share.limit > 0 and bought_by(share, buyer) + line.units > share.limit then
      return format('limit %s %d %d', line.name, share.limit, share.bought[buyer])
    end
  end
end

local moves = 0 -- rises with each change of a level

local function shortage(shape)
  if shape.short_at ~= moves then
    local short = {}
    for _, line in ipairs(shape.lines) do
      if line.share.available < line.units then
        short[#short + 1] = format('%s:%d', line.name, math.max(line.share.available, 0))
      end
    end
    shape.short_at, shape.short = moves, 'short ' .. table.concat(short, ',')
  end
  return shape.short
end

-- Takes a permit for each line that needs one, or none and returns the refusal.
local function take_permits(lines)
  local taken = {}
  for i = 1, #lines do
    local share = lines[i].share
    if share.rate ~= '0' then
      local valid_in, granted, used = match(share.permits, '^(%d+):(%d+):(%d+)$')
      if not valid_in or tonumber(valid_in) ~= second then
        granted, used = '0', '0'
      end
      if tonumber(used) >= tonumber(granted) then
        return format('rate %s %s %d %s', lines[i].name, share.rate, now, granted)
      end
      taken[share] = format('%d:%s:%d', second, granted, used + 1)
    end
  end
  for share, permits in pairs(taken) do
    share.permits = permits
  end
end

local function describe(shape)
  local holding = shape.verb == 'reserve'
  shape.deadline = holding and now + shape.number or 0
  shape.score = holding and format('%d', shape.deadline)
  shape.record = format('%s %d %d %d %s %s -', holding and 'H' or 'D',
    shard.position, shape.deadline, holding and 0 or forget_at, shape.marks, shape.text)
  shape.tail = format(' %s %s = - %s\n', holding and 'held' or 'sold', shape.marks, shape.record)
end

local function place(shape, key, buyer)
  if shape.barred == nil then
    shape.barred = bar(shape)
  end
  local lines = shape.lines
  local refusal = shape.barred or shape.limited and over_limit(lines, buyer)
  if refusal then
    return refusal
  end
  for i = 1, #lines do
    if lines[i].share.available < lines[i].units then
      return shortage(shape)
    end
  end
  if shard.events + entry_events - shard.trimmed >= max_backlog then
    return 'backlog'
  end
  refusal = shape.rated and take_permits(lines)
  if refusal then
    return refusal
  end

  if not shape.record then
    describe(shape)
  end
  local column = shape.score and 'held' or 'sold'
  for i = 1, #lines do
    local share, units = lines[i].share, lines[i].units
    share.available, share[column], share.changed = share.available - units, share[column] + units, true
    if share.limit > 0 then
      count_purchase(share, buyer, units)
    end
    if share.claim ~= '-' then
      satisfy_claim(share, units)
    end
  end
  moves = moves + 1

  local name = string.sub(key, name_at)
  put(key, shape.record)
  emit(shard, name, shape.tail)
  if shape.score then
    deadlines[#deadlines + 1] = shape.score
    deadlines[#deadlines + 1] = name
  else
    ended[#ended + 1] = name
  end
  return shape.deadline
end
