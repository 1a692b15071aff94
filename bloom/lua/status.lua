-- Says whether the filter is whole. It changes nothing, but marks the chunks as
-- used: reads come from memory, so Redis would take them for idle and evict them first.
--
-- KEYS     the settings, then the chunks of the generation in use
-- Replies  {'done', the last message's number, chunks found, Redis time in microseconds}

local clock = redis.call('TIME')
local found = #KEYS > 1 and redis.call('TOUCH', unpack(KEYS, 2)) or 0
return {'done', settings[2] or '0', string.format('%d', found), string.format('%d', clock[1] * 1000000 + clock[2])}
