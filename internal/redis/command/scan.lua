-- Runs one step of SCAN. As a script with a key it follows redirects to the
-- present primary, where a bare SCAN could end up on a replica.
--
-- KEYS[1]  picks the primary; it is not touched
-- ARGV[1]  the cursor
-- ARGV[2]  the pattern
-- Replies  {next cursor, {keys}}
--
-- It changes nothing.

return redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', '1000')
