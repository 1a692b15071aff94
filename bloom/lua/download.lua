-- Reads a chunk. It changes nothing.
--
-- KEYS[2]  the chunk
-- Replies  {'done', its bytes, or '' if it is gone}

return {'done', redis.call('GET', KEYS[2]) or ''}
