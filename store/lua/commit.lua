-- commit applies a list of steps, all or none. It knows no rules: Go lists the checks, then the writes.
-- KEYS[1]: recent commit tokens. KEYS[2]: the barrier key. Steps name further keys by index.
-- ARGV: token ("" if a resend is harmless), deadline in ms (0 for none), then for each step:
-- its name, key index, argument count and arguments.
-- Replies "saved" (again for a resend), "stale" or "late".
local token, deadline = ARGV[1], tonumber(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

if token ~= '' and redis.call('ZSCORE', KEYS[1], token) then
  redis.call('SET', KEYS[2], token) -- a resend writes too, so that WAIT covers it
  return 'saved'
end

-- A queue is three keys in a row: jobs by due time, their holders, and a bell for idle workers.
local function schedule(k, job, at)
  redis.call('ZADD', KEYS[k], string.format('%d', at), job)
  if at < now + 2000 and redis.call('LLEN', KEYS[k + 2]) == 0 then redis.call('RPUSH', KEYS[k + 2], 1) end
end

local seq = 0
local i = 3
while i <= #ARGV do
  local step, k, count = ARGV[i], tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2])
  local key, a, b, c = KEYS[k], ARGV[i + 3], ARGV[i + 4], ARGV[i + 5]
  if step == 'expect' then -- field a of the hash holds b
    if (redis.call('HGET', key, a) or '') ~= b then return 'stale' end
  elseif step == 'checked' then -- the last check; only writes follow
    if deadline > 0 and now >= deadline then return 'late' end
  elseif step == 'audit' then -- append a under the next number, which the following key counts
    seq = redis.call('INCR', KEYS[k + 1])
    redis.call('XADD', key, string.format('%d-0', seq), 'r', a)
  elseif step == 'report' then -- queue the record just appended
    redis.call('RPUSH', key, string.format('#%d', seq))
  elseif step == 'wake' then -- job a is due by time b
    local at = math.max(tonumber(b), now)
    local due = redis.call('ZSCORE', key, a)
    if redis.call('HEXISTS', KEYS[k + 1], a) == 1 then
      redis.call('HSET', KEYS[k + 1], 'again ' .. a, 1)
    elseif not due or tonumber(due) > at then
      schedule(k, a, at)
    end
  elseif step == 'cancel' then -- job a has nothing left to do
    if redis.call('HEXISTS', KEYS[k + 1], a) == 0 then redis.call('ZREM', key, a) end
  elseif step == 'renew' then -- job a is held for b ms more
    redis.call('ZADD', key, string.format('%d', now + tonumber(b)), a)
  elseif step == 'release' then -- job a rests b ms (for good if negative), if the fourth key still has version c
    local woken = redis.call('HDEL', KEYS[k + 1], a, 'again ' .. a) == 2
    local rest = tonumber(b)
    if woken or (c ~= '' and redis.call('HGET', KEYS[k + 3], 'v') ~= c) then rest = 0 end
    if rest < 0 then redis.call('ZREM', key, a) else schedule(k, a, now + rest) end
  else
    redis.call(step, key, unpack(ARGV, i + 3, i + 2 + count))
  end
  i = i + 3 + count
end

if token ~= '' then
  redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, string.format('%d', now - 120000))
  redis.call('ZADD', KEYS[1], string.format('%d', now), token)
  redis.call('PEXPIRE', KEYS[1], 120000)
end
return 'saved'
