-- beat is a replica's regular look at whether Redis has lost anything.
-- In the guard, 'upset' holds the token of a suspected loss, and 'lost' is set once the loss is certain.
-- KEYS: the guard, the replica's commit log (trail), the list of replicas, the audit counter, the freeze, the narrow freezes.
-- ARGV: the replica, a fresh token, the server's run ID, 1 if the replica can rule out a loss, and what the replica
-- last saw: its commit log entry, the time of the last rewind, the audit number, the freeze, and the narrow freezes with their index.
-- Replies with pairs of name and value, which include the guard's fields. During a suspected loss, 'awaited' is set
-- if some replica has yet to report, and 'vouched' if one that has reported can rule out a loss.
local call, guard, trail, replicas = redis.call, KEYS[1], KEYS[2], KEYS[3]
local id, token, run, vouches, seen, rewind, audit, freeze, freezes, scopes = unpack(ARGV)
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

call('HSETNX', guard, 'run', run)
if call('HGET', guard, 'run') ~= run then call('HSETNX', guard, 'upset', token) end
-- A rewind that others have dealt with since explains what this replica misses.
if tonumber(call('HGET', guard, 'rewind') or 0) <= tonumber(rewind) and not intact(trail, seen) then
  call('HSETNX', guard, 'upset', token)
  call('HSET', guard, 'lost', '1')
  if freeze ~= '' then call('HSET', KEYS[5], 'v', token, 'b', freeze) end
  if freezes ~= '' then call('HSET', KEYS[6], 'v', token, 'b', freezes, 's', scopes) end
end

local upset = call('HGET', guard, 'upset') or ''
call('HSET', replicas, id, string.format('%d %s %s', now, vouches, upset))
local entry, awaited, vouched = '', '', ''
local all = call('HGETALL', replicas)
for i = 1, #all, 2 do
  local at, its, answered = string.match(all[i + 1], '(%d+) (%d) (.*)')
  if upset == '' then
    if now - at > 30000 then call('HDEL', replicas, all[i]) end
  elseif answered ~= upset then
    awaited = '1'
  elseif its == '1' then
    vouched = '1'
  end
end
if upset == '' then
  entry = call('XADD', trail, '*', 'at', '')
  if seen ~= '' and intact(trail, seen) then call('XTRIM', trail, 'MINID', seen) end
  call('PEXPIRE', trail, '604800000')
  call('HSET', guard, 'beat', string.format('%d', now))
elseif tonumber(call('HGET', guard, 'audit') or 0) < tonumber(audit) then
  call('HSET', guard, 'audit', audit)
end

local reply = {'entry', entry, 'awaited', awaited, 'vouched', vouched, 'now', string.format('%d', now),
  'counter', call('GET', KEYS[4]) or '0', 'freeze', call('HGET', KEYS[5], 'b') or '',
  'freezes', call('HGET', KEYS[6], 'b') or '', 'scopes', call('HGET', KEYS[6], 's') or ''}
for _, word in ipairs(call('HGETALL', guard)) do table.insert(reply, word) end
return reply
