-- Takes the lease on an entry that the caller found wanting. A stale value
-- stays beside the lease; what cannot be read is replaced.
--
-- ARGV[1]  the caller's token
-- ARGV[2]  the lease's length in milliseconds
-- ARGV[3]  the fingerprint of the content that the caller saw, or ''
-- ARGV[4]  'w' if the caller will wait for another holder
-- ARGV[5]  optional: a holder whose lease does not count, since a Clear has passed it
-- Replies  {'leased', ''}
--          {'held', token}      another holder, who will now publish when done
--          {'changed', entry}   there is content that the caller has not seen
--
-- A rerun finds its own token and replies 'leased' again.

local mine, lease_ms, seen, will_wait = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4] == 'w'
local token, ends, waited, content = read_entry()

if token == mine then
  return {'leased', ''}
end
local has_value = token and not only_lease(content)
if has_value and fingerprint(content) ~= seen then
  return {'changed', format_entry(token, ends, waited, content)}
end

local held = token and token ~= '-' and token ~= ARGV[5]
if held and has_value then
  held = ends > now_ms()
elseif held then
  held = redis.call('PTTL', key) >= 0
end
if held then
  if will_wait and not waited then
    redis.call('SET', key, format_entry(token, ends, true, content), 'KEEPTTL')
  end
  return {'held', token}
end

if has_value then
  lease_beside(mine, lease_ms, waited, content)
else
  redis.call('SET', key, format_entry(mine, 0, waited, 'lease\n'), 'PX', ARGV[2])
end
return {'leased', ''}
