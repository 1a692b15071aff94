-- The start of every script: it acts only on the header that the caller knows.
--
-- KEYS[1]  the settings
-- ARGV[1]  the header, or '' for none
-- Replies  {'changed', header} if it is another; otherwise {'done', ...}

local settings = redis.call('HMGET', KEYS[1], 'header', 'adds')
if (settings[1] or '') ~= ARGV[1] then
  return {'changed', settings[1] or ''}
end
