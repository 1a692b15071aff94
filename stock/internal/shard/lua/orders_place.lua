-- Decides new orders. What depends only on an order's shape is worked out once.

local max_backlog = tonumber(ARGV[5])
local second = math.floor(now / 1000)

local function missing(lines)
  local names = {}
  for i = 1, #lines do
    local share = lines[i].share
    if share == 'unreadable' then
      return 'unreadable'
    elseif share == 'absent' or share.rules.phase == 'doomed' or share.rules.phase == 'unstocked' then
      names[#names + 1] = lines[i].name .. ':0'
    end
  end
  return #names > 0 and 'missing ' .. table.concat(names, ',')
end

-- Notes the refusal that meets every order of this shape, if there is one.
local function examine(shape)
  local lines, marks = shape.lines, ''
  for i = 1, #lines do
    local rules = type(lines[i].share) == 'table' and lines[i].share.rules
    if not rules or rules.phase ~= 'open' or rules.opens ~= '0' and now < tonumber(rules.opens)
      or rules.closes ~= '0' and now >= tonumber(rules.closes) then
      shape.barred = missing(lines) or format('closed %s %s %s', lines[i].name, rules.opens, rules.closes)
      break
    end
    marks = marks .. (rules.limit > 0 and 'L' or '+')
    if rules.limit > 0 then
      shape.limited = true
    end
    if rules.rate ~= '0' then
      shape.rated = true
    end
  end
  shape.marks = marks
end

local function over_limit(lines, buyer)
  for i = 1, #lines do
    local line = lines[i]
    local limit, bought = line.share.rules.limit, line.share.bought
    if limit > 0 and bought[buyer] + line.units > limit then
      return format('limit %s %d %d', line.name, limit, tonumber(bought[buyer]))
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
    if share.rules.rate ~= '0' then
      local valid_in, granted, used = match(unfold(share).permits, '^(%d+):(%d+):(%d+)$')
      if not valid_in or tonumber(valid_in) ~= second then
        granted, used = '0', '0'
      end
      if tonumber(used) >= tonumber(granted) then
        return format('rate %s %s %d %s', lines[i].name, share.rules.rate, now, granted)
      end
      taken[share] = format('%d:%s:%d', second, granted, used + 1)
    end
  end
  for share, permits in pairs(taken) do
    share.permits = permits
  end
end

local deducted -- the start of this batch's records of sales

local function describe(shape)
  local start, word = deducted, ' sold '
  if shape.verb == 'reserve' then
    shape.deadline = now + shape.number
    shape.score = format('%d', shape.deadline)
    start, word = format('H %d %s 0 ', shard.position, shape.score), ' held '
  elseif not start then
    start = format('D %d 0 %d ', shard.position, forget_at)
    deducted = start
  end
  shape.record = start .. shape.marks .. ' ' .. shape.text .. ' -'
  shape.tail = word .. shape.marks .. ' = - ' .. shape.record .. '\n'
end

local function place(shape, key, buyer)
  if not shape.marks then
    examine(shape)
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
    if share.rules.limit > 0 then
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
  return shape.deadline or 0
end
