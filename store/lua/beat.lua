-- beat is a replica's regular check of whether Redis has lost commits. A replica is a running copy of the bot.
-- The function intact comes from intact.lua, and reports whether a commit log still has an entry.
--
-- KEYS[1]  guard: a hash with these fields, among others
--            run     the run ID of the Redis process that the replicas trust
--            upset   the token of a suspected loss, while there is one
--            lost    set once that loss is certain
--            audit   the highest audit number that a replica has reported during it
--            rewind  when Redis last certainly lost commits
--            beat    when a replica last made a beat with no loss suspected
-- KEYS[2]  trail: this replica's commit log, a stream to which it adds an entry as it writes
-- KEYS[3]  replicas: a hash of each replica's latest beat, as "<time> <vouches> <upset>"
-- KEYS[4]  the number of the last audit record
-- KEYS[5]  the freeze of everything: a hash with a version in v and a body in b
-- KEYS[6]  the narrow freezes: the same, with an index of their scopes in s
--
-- ARGV: the replica's ID, a fresh token, the server's run ID, and 1 if the replica vouches, which means that it would
-- notice any loss. The rest is what the replica last saw: its commit log entry, the time of the last rewind, the audit
-- number, the freeze, the narrow freezes, and their scopes.
--
-- Replies with pairs of name and value, which include the guard's fields. During a suspected loss, 'awaited' is set
-- if some replica has yet to report on it, and 'vouched' if one that has reported vouches.
local call, guard, trail, replicas = redis.call, KEYS[1], KEYS[2], KEYS[3]
local id, token, run, vouches, seen, rewind, audit, freeze, freezes, scopes = unpack(ARGV)
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- A Redis process other than the trusted one may have lost commits.
call('HSETNX', guard, 'run', run)
if call('HGET', guard, 'run') ~= run then call('HSETNX', guard, 'upset', token) end
-- If the replica's last entry is gone, the loss is certain, and the freezes that it last saw are put back. The
-- exception is a newer rewind than the replica knows of: that explains the missing entry, and has been dealt with.
if tonumber(call('HGET', guard, 'rewind') or 0) <= tonumber(rewind) and not intact(trail, seen) then
  call('HSETNX', guard, 'upset', token)
  call('HSET', guard, 'lost', '1')
  if freeze ~= '' then call('HSET', KEYS[5], 'v', token, 'b', freeze) end
  if freezes ~= '' then call('HSET', KEYS[6], 'v', token, 'b', freezes, 's', scopes) end
end

-- Record this beat, and go through every replica's latest. With no loss suspected, forget those that have been silent
-- for 30 s. Otherwise find out who has reported on this suspected loss.
local upset = call('HGET', guard, 'upset') or ''
call('HSET', replicas, id, string.format('%d %s %s', now, vouches, upset))
local entry, awaited, vouched = '', '', ''
local all = call('HGETALL', replicas)
for i = 1, #all, 2 do
  local at, its, answered = string.match(all[i + 1], '(%d+) (%d) (.*)') -- its time, vouches and upset
  if upset == '' then
    if now - at > 30000 then call('HDEL', replicas, all[i]) end
  elseif answered ~= upset then
    awaited = '1'
  elseif its == '1' then
    vouched = '1'
  end
end
-- With no loss suspected, add an entry to the commit log, drop the older ones, and keep the log for a week.
-- Otherwise report the replica's audit number, so that the recovery uses no number twice.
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
