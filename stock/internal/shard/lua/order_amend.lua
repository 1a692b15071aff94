-- Gives a hold new lines, if it is still as the caller read it. A line that grows must
-- pass the checks of place.lua, and the others need only a share that can be read.
--
-- KEYS     the shard, the journal, the order; each SKU's share; each SKU's buyers
-- ARGV[2]  the greatest backlog
-- ARGV[3]  a JSON object: the type amendPlan in amend.go describes the fields
-- Replies  {position, journal entry, Redis time, answer}, the first two as in place.lua.
--          The answer is 'done <the order>', 'stale', or one of place.lua's refusals.
--
-- A rerun finds the reading stale.

local format, match, sub = string.format, string.match, string.sub
local now, plan = shard.now, cjson.decode(ARGV[3])
local lines, name = plan.lines, sub(KEYS[3], shard.name_at)
local buyer = match(name, '^[^:]*')
local stored = redis.call('MGET', unpack(KEYS, 3, 3 + #lines))

local function refuse(answer)
  return {'', '', now, answer}
end

if stored[1] ~= plan.before or plan.deadline <= now then
  return refuse('stale')
end

-- Uses one of a share's permits. Returns those that are then left, or nil if it has none.
local function use_permit(permits)
  local taken = false
  local left = string.gsub(permits, '(%d+):(%d+):(%d+)', function(lapses, granted, used)
    if not taken and tonumber(lapses) > now and tonumber(used) < tonumber(granted) then
      taken = true
      return format('%s:%s:%d', lapses, granted, used + 1)
    end
  end)
  return taken and left or nil
end

local missing, short, closed, over, capped, grows = {}, {}, nil, nil, nil, false
local strings, old_marks, new_marks = {}, '', ''
for i, line in ipairs(lines) do
  local sku, raw, buyers = sub(KEYS[3 + i], shard.name_at), stored[1 + i], KEYS[3 + #lines + i]
  local available, held, sold, inflow, exported, claim, permits, rest =
    match(raw or '', '^(%-?%d+) (%-?%d+) (%-?%d+) (%d+) (%-?%d+) (%S+) (%S+)( .+)$')
  local since, phase, limit, opens, closes, rate = match(rest or '', '^ (%d+) [^%l]+(%l+) (%d+) (%d+) (%d+) (%d+) ')
  if raw and not phase then
    return refuse('unreadable')
  end

  -- A SKU that was deleted, and perhaps created again, owes the hold nothing.
  local live = phase and phase ~= 'gone' and plan.position > tonumber(since)
  local had, mark = live and line.had or 0, live and line.mark or '-'
  local more, counted = line.wants - had, mark == 'L' and had or 0
  if line.had > 0 then
    old_marks = old_marks .. mark
  end

  if more > 0 and (not phase or phase == 'gone' or phase == 'doomed' or phase == 'unstocked') then
    missing[#missing + 1] = sku .. ':0'
  elseif more ~= 0 then
    local others = math.max((redis.call('HGET', buyers, buyer) or 0) - counted, 0)
    if more > 0 then
      grows, mark = true, limit ~= '0' and 'L' or '+'
      if phase ~= 'open' or now < tonumber(opens) or closes ~= '0' and now >= tonumber(closes) then
        closed = closed or format('closed %s %s %s', sku, opens, closes)
      elseif mark == 'L' and others + line.wants > tonumber(limit) then
        over = over or format('limit %s %s %d', sku, limit, others + had)
      elseif string.find(rest, ' pause=', 1, true) then
        short[#short + 1] = sku .. ':-1'
      elseif tonumber(available) < more then
        short[#short + 1] = format('%s:%d', sku, math.max(tonumber(available), 0))
      elseif rate ~= '0' then
        local left = use_permit(permits)
        capped = capped or not left and format('rate %s %s %s', sku, rate, permits)
        permits = left or permits
      end
      if more >= tonumber(match(claim, '%d+$') or 0) then -- it has met the claim
        claim = '-'
      end
    end

    local total = others + (mark == 'L' and line.wants or 0)
    if mark == 'L' or counted > 0 then
      shard.later(total > 0 and {'HSET', buyers, buyer, format('%d', total)} or {'HDEL', buyers, buyer})
    end
    strings[#strings + 1] = KEYS[3 + i]
    strings[#strings + 1] = format('%d %d %s %d %s %s %s', available - more, held + more, sold,
      (inflow + math.max(-more, 0)) % 4503599627370496, exported, claim, permits) .. rest
  end
  if line.wants > 0 then
    new_marks = new_marks .. mark
  end
end

local backlogged = grows and shard.journaled and shard.events - shard.trimmed >= tonumber(ARGV[2])
local refusal = #missing > 0 and 'missing ' .. table.concat(missing, ',') or closed or over
  or #short > 0 and 'short ' .. table.concat(short, ',') or backlogged and 'backlog' or capped
if refusal then
  return refuse(refusal)
end

-- The hold takes this position, since a SKU that it gains may be younger than its old one.
local after = format('H %d %d 0 ', shard.position, plan.deadline) .. new_marks .. ' ' .. plan.after
shard.emit({name}, 1, 1, ' amended ' .. old_marks .. ' ' .. plan.event .. ' ', after)
strings[#strings + 1] = KEYS[3]
strings[#strings + 1] = after
local position, entry = shard.commit(strings)
return {position, entry, now, 'done ' .. after}
