-- Places a batch of new orders, with one read and one write for them all. The caller
-- has grouped them by shape: orders of one shape differ only in their names.
--
-- KEYS     the shard, the journal, the holds, the ended orders; each SKU's share;
--          each order, shape by shape and none twice; each SKU's buyers
-- ARGV[2]  Retention in milliseconds
-- ARGV[3]  the greatest backlog
-- ARGV[4]  the number of SKUs
-- ARGV[5]  the plan, a JSON list of numbers. For each shape: how many orders it has,
--          the hold's milliseconds or 0 for a sale, and how many lines. Then for each
--          of those lines: the SKU's number, and the units. If any order has passes, the
--          list ends with a table of them: see appendPasses in groupcommit.go
-- Then     for each shape, the end of its orders' record, from the lines on
-- Replies  {position, journal entry, Redis time, order, answer, order, answer...}
--          The first two are those of shard.commit, or '' if nothing was written.
--          An answer holds from the order with that number until the next answer. It is
--          '' for accepted, as are the orders before the first. reply.go lists the others.
--
-- A rerun finds the orders that it wrote, and answers 'found'.

local find, format, match, sub = string.find, string.format, string.match, string.sub
local now, name_at = shard.now, shard.name_at
local sku_count, plan = tonumber(ARGV[4]), cjson.decode(ARGV[5])
local last_order = #KEYS - sku_count - 4 -- as an index of stored, which is KEYS less 4
local stored = redis.call('MGET', unpack(KEYS, 5, 4 + last_order))

-- A share is a list, which Lua makes several times faster than a table of named fields.
-- Numbers may stay text, which Lua converts where they are used in a sum.
local AVAILABLE, HELD, SOLD, REST, RULES, CHANGED = 1, 2, 3, 4, 5, 6
local shares, plain = {false}, {limit = 0}
for i = 1, sku_count do
  local raw = stored[i] or ''
  local _, ends, available, held, sold = find(raw, '^(%-?%d+) (%-?%d+) (%-?%d+) ')
  local rest, rules = ends and sub(raw, ends), plain
  if not rest then
    rules = {absent = true, unreadable = stored[i]}
  elseif not (find(rest, '- - ', 1, true) and find(rest, 'open 0 0 0 0 ', 1, true)) or find(rest, '=', 1, true) then
    local claim, permits, phase, limit, opens, closes, rate =
      match(rest, '^ %S+ %S+ (%S+) (%S+) [^%l]+(%l+) (%d+) (%d+) (%d+) (%d+) ')
    rules = {
      limit = tonumber(limit), rate = rate ~= '0' and rate, opens = opens, closes = closes,
      paused = find(rest, ' pause=', 1, true), backorders = find(rest, ' back=', 1, true),
      claim = claim, permits = permits, unreadable = not phase,
      absent = not phase or phase == 'gone' or phase == 'doomed' or phase == 'unstocked',
      closed = phase ~= 'open' or now < tonumber(opens) or closes ~= '0' and now >= tonumber(closes),
    }
  end
  shares[i] = {available and available + 0, held, sold, rest, rules, false}
end

-- In these functions, plan[first] to plan[last] are the lines of one shape.

-- Counts a share's permits that have not lapsed, and uses so many of them.
local function use_permits(rules, wanted)
  local left = 0
  rules.permits = string.gsub(rules.permits, '(%d+):(%d+):(%d+)', function(lapses, granted, used)
    if tonumber(lapses) > now then
      local taken = math.min(wanted, granted - used)
      left, wanted = left + granted - used, wanted - taken
      return format('%s:%s:%d', lapses, granted, used + taken)
    end
  end)
  return left
end

-- Returns the refusal for a shape that has a SKU which is not on sale.
local function why_barred(first, last)
  local missing, closed = {}, nil
  for at = first, last, 2 do
    local rules, name = shares[plan[at]][RULES], sub(KEYS[4 + plan[at]], name_at)
    if rules.unreadable then
      return 'unreadable'
    elseif rules.absent then
      missing[#missing + 1] = name .. ':0'
    elseif rules.closed and not closed then
      closed = format('closed %s %s %s', name, rules.opens, rules.closes)
    end
  end
  return #missing > 0 and 'missing ' .. table.concat(missing, ',') or closed
end

-- Returns the units that a shape may take from a share that is paused: none without a pass.
local function units_by_pass(shape, number)
  local share, passes = shares[number], plan[#plan]
  local key = format('%d %d %s', shape - 5, number, match(share[REST], ' (%d+ %d+) %l'))
  local overdraft = type(passes) == 'table' and passes[key]
  return overdraft and share[AVAILABLE] + overdraft or 0
end

-- Returns the refusal for a shape that has no room left, once so many of its orders are taken.
local function why_full(shape, first, last, taken, backlogged)
  local short, capped = {}, nil
  for at = first, last, 2 do
    local share, name = shares[plan[at]], sub(KEYS[4 + plan[at]], name_at)
    local paused = share[RULES].paused
    local left = (paused and units_by_pass(shape, plan[at]) or share[AVAILABLE]) - taken * plan[at + 1]
    if left < plan[at + 1] then
      short[#short + 1] = format('%s:%d', name, (paused or share[RULES].backorders) and -1 or math.max(left, 0))
    elseif not capped and share[RULES].rate and use_permits(share[RULES], 0) <= taken then
      capped = {name = name, rate = share[RULES].rate, permits = share[RULES].permits}
    end
  end
  if #short > 0 then
    return 'short ' .. table.concat(short, ',')
  elseif backlogged then
    return 'backlog'
  end
  use_permits(capped, taken)
  return format('rate %s %s %s', capped.name, capped.rate, capped.permits)
end

-- Reads what the buyers of stored[from] to stored[to] have bought. Returns the lines
-- that are under a limit, and the buyers.
local function read_buyers(first, last, from, to)
  local limited, buyers = {}, {}
  for i = from, to do
    buyers[i - from + 1] = match(KEYS[4 + i], '^[^:]*', name_at)
  end
  for at = first, last, 2 do
    local rules, key = shares[plan[at]][RULES], KEYS[4 + last_order + plan[at]]
    if rules.limit > 0 then
      rules.bought, rules.recount = rules.bought or {}, rules.recount or {'HSET', key}
      limited[#limited + 1] = {
        sku = plan[at], units = plan[at + 1], limit = rules.limit,
        before = redis.call('HMGET', key, unpack(buyers)), bought = rules.bought, recount = rules.recount, total = 0,
      }
    end
  end
  return limited, buyers
end

local reply, answered = {'', '', now}, ''
local strings, names, accepted = {}, {}, 0 -- for MSET, and the orders in it
local deadlines, sales                     -- for ZADD and RPUSH
local position, sale_start, forget_at = format('%d', shard.position), nil, nil
local backlog_room = shard.journaled and ARGV[3] - shard.events + shard.trimmed or last_order

local at, from = 1, sku_count + 1
for shape = 6, #ARGV do
  local to, hold_for = from + plan[at] - 1, plan[at + 1]
  local first, last = at + 3, at + 1 + 2 * plan[at + 2]

  -- What depends only on the shape is worked out once: how many orders fit, and their record.
  local room, marks, barred, limited, buyers = backlog_room - accepted, '', nil, nil, nil
  for line = first, last, 2 do
    local share = shares[plan[line]]
    local rules = share[RULES]
    if rules.absent or rules.closed then
      barred, limited = why_barred(first, last), nil
      break
    end
    local fits = (rules.paused and units_by_pass(shape, plan[line]) or share[AVAILABLE]) / plan[line + 1]
    if rules.rate then
      fits = math.min(fits, use_permits(rules, 0))
    end
    if fits < room then
      room = fits
    end
    marks = marks .. (rules.limit > 0 and 'L' or '+')
    limited = limited or rules.limit > 0
  end
  if limited then
    limited, buyers = read_buyers(first, last, from, to)
  end

  local deadline = hold_for > 0 and format('%d', now + hold_for)
  if not deadline and not sale_start then
    forget_at = format('%d', now + ARGV[2])
    sale_start = 'D ' .. position .. ' 0 ' .. forget_at .. ' '
  end
  local start = deadline and 'H ' .. position .. ' ' .. deadline .. ' 0 ' or sale_start
  local record = start .. marks .. ' ' .. ARGV[shape]

  local earlier, full = accepted, nil
  for i = from, to do
    local answer = stored[i] and 'found ' .. stored[i] or barred
    local buyer = buyers and buyers[i - from + 1]
    if buyer and not answer then
      for j = 1, #limited do
        local line = limited[j]
        local had = line.bought[buyer] or line.before[i - from + 1] or 0
        line.total = had + line.units
        if line.total > line.limit then
          answer = format('limit %s %d %d', sub(KEYS[4 + line.sku], name_at), line.limit, tonumber(had))
          break
        end
      end
    end
    if not answer and accepted - earlier + 1 > room then
      full = full or why_full(shape, first, last, accepted - earlier, accepted >= backlog_room)
      answer = full
    end

    if not answer then
      local key = KEYS[4 + i]
      answer, accepted = '', accepted + 1
      strings[2 * accepted - 1], strings[2 * accepted], names[accepted] = key, record, sub(key, name_at)
      for j = 1, buyer and #limited or 0 do
        local line = limited[j]
        local recount, total = line.recount, line.total
        local size = #recount
        line.bought[buyer], recount[size + 1], recount[size + 2] = total, buyer, total == 1 and '1' or format('%d', total)
      end
    end
    if answer ~= answered then
      local size = #reply
      reply[size + 1], reply[size + 2], answered = i - sku_count, answer, answer
    end
  end

  local taken = accepted - earlier
  if taken > 0 then
    local column = deadline and HELD or SOLD
    for line = first, last, 2 do
      local share, units = shares[plan[line]], plan[line + 1]
      share[AVAILABLE], share[column], share[CHANGED] = share[AVAILABLE] - taken * units, share[column] + taken * units, true
      if share[RULES] ~= plain and (share[RULES].claim ~= '-' or share[RULES].rate) then
        local rules = share[RULES]
        if units >= tonumber(match(rules.claim, '%d+$') or 0) then -- an order of this size has met the claim
          rules.claim = '-'
        end
        use_permits(rules, taken)
        share[REST] = string.gsub(share[REST], '^( %S+ %S+) %S+ %S+', '%1 ' .. rules.claim .. ' ' .. rules.permits)
      end
    end
    shard.emit(names, earlier + 1, accepted, (deadline and ' held ' or ' sold ') .. marks .. ' = - ', record)
    if deadline then
      deadlines = deadlines or {'ZADD', KEYS[3]}
      local size = #deadlines
      for i = earlier + 1, accepted do
        deadlines[size + 1], deadlines[size + 2], size = deadline, names[i], size + 2
      end
    else
      sales = sales or {forget_at}
      sales[#sales + 1] = taken == 1 and names[accepted] or table.concat(names, ' ', earlier + 1, accepted)
    end
  end
  at, from = last + 2, to + 1
end
if accepted == 0 then
  return reply
end

local size = 2 * accepted
for i = 1, sku_count do
  local share = shares[i]
  if share[CHANGED] then
    strings[size + 1] = KEYS[4 + i]
    strings[size + 2] = format('%d %d %d', share[AVAILABLE], share[HELD], share[SOLD]) .. share[REST]
    size = size + 2
    if share[RULES].recount then
      shard.later(share[RULES].recount)
    end
  end
end
if deadlines then
  shard.later(deadlines)
end
if sales then
  shard.later({'RPUSH', KEYS[4], table.concat(sales, ' ')})
end
reply[1], reply[2] = shard.commit(strings)
return reply
