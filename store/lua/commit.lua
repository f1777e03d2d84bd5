-- commit applies a list of steps, all or none. It knows no rules: Go lists the checks, then the writes.
-- The function intact comes from intact.lua, and reports whether a commit log still has an entry.
--
-- KEYS[1]  a key that is set for two minutes, by which this commit is recognised if it is sent again
-- KEYS[2]  the guard: a hash that has the field 'upset' while Redis is suspected of having lost commits
-- KEYS[3]  the sender's commit log, a stream whose last entry goes missing if Redis loses commits
-- ARGV[1]  the commit's label, which is only for people who watch Redis
-- ARGV[2]  1 if a resend must be recognised, or 0 if it is harmless
-- ARGV[3]  the deadline in ms, or 0 for none
-- ARGV[4]  "check" to be refused during a suspected loss, "trail" for that and to add an entry to the commit log,
--          or "" for neither
-- ARGV[5]  the last entry of the commit log that the sender saw
--
-- The rest of ARGV is the steps. Each is its name, the index of its first key in KEYS, its count of arguments, and the
-- arguments. For example, HSET 4 2 f v sets the field f of KEYS[4] to v.
--
-- Replies "saved <commit log entry or -> <number of its last audit record or 0>", also to a resend, whose number is 0.
-- Any other reply means that nothing was written: "upset" for a suspected loss, or else "stale", "late", "backlog",
-- "frozen" or "unsent" from the check that failed.
local call = redis.call
local recognised, deadline = ARGV[2] == '1', tonumber(ARGV[3])
local seq = 0 -- the number of the last audit record that this commit has appended

-- saved marks the commit as done, and returns the reply.
local function saved()
  if recognised then call('SET', KEYS[1], '1', 'PX', '120000') end
  return string.format('saved %s %d', ARGV[4] == 'trail' and call('XADD', KEYS[3], '*', 'at', '') or '-', seq)
end

if ARGV[4] ~= '' and (call('HEXISTS', KEYS[2], 'upset') == 1 or not intact(KEYS[3], ARGV[5])) then return 'upset' end
if recognised and call('EXISTS', KEYS[1]) == 1 then return saved() end -- a resend writes too, so that WAIT covers it

local millis
local function now()
  if not millis then
    local clock = call('TIME')
    millis = clock[1] * 1000 + math.floor(clock[2] / 1000)
  end
  return millis
end

-- A queue is four keys in a row: jobs by due time, their holders, a list that wakes idle workers, and counts of failures.
-- schedule sets a job's due time in the queue at KEYS[k]. If that is within two seconds, it wakes an idle worker.
local function schedule(k, job, at)
  call('ZADD', KEYS[k], string.format('%d', at), job)
  if at < now() + 2000 and call('LLEN', KEYS[k + 2]) == 0 then call('RPUSH', KEYS[k + 2], '1') end
end

-- Below, key is a step's first key, and a, b and c are its first three arguments.
local i, last = 6, #ARGV
while i <= last do
  local step, k, count = ARGV[i], tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2])
  local key, a, b, c = KEYS[k], ARGV[i + 3], ARGV[i + 4], ARGV[i + 5]
  if step == 'expect' then -- field a of the hash holds b
    if (call('HGET', key, a) or '') ~= b then return 'stale' end
  elseif step == 'unfrozen' then -- there is no freeze
    if call('EXISTS', key) == 1 then return 'frozen' end
  elseif step == 'unlisted' then -- scope a is not among the frozen scopes, which field s lists
    if string.find(call('HGET', key, 's') or '', a, 1, true) then return 'frozen' end
  elseif step == 'room' then -- the list is shorter than a
    if call('LLEN', key) >= tonumber(a) then return 'backlog' end
  elseif step == 'sent' then -- thread a has no job in the queue
    if call('ZSCORE', key, a) then return 'unsent' end
  elseif step == 'checked' then -- the last check; only writes follow
    if deadline > 0 and now() >= deadline then return 'late' end
  elseif step == 'raise' then -- raise the number to a, if it is lower
    if (tonumber(call('GET', key)) or 0) < tonumber(a) then call('SET', key, a) end
  elseif step == 'format' then -- raise the format to a; b is the seal's proof for the following key, or ""
    local format = tonumber(call('GET', key)) or 0
    -- A store that has a format and no proof holds unsealed values, so it must not be marked as sealed.
    if format == 0 and b ~= '' then call('SETNX', KEYS[k + 1], b) end
    if format < tonumber(a) then call('SET', key, a) end
  elseif step == 'audit' then -- append a under the next number, which the following key counts
    seq = call('INCR', KEYS[k + 1])
    call('XADD', key, string.format('%d-0', seq), 'r', a)
  elseif step == 'report' then -- add the number of the record just appended to a list, as in "#42"
    call('RPUSH', key, string.format('#%d', seq))
  elseif step == 'wake' then -- job a is due by time b, less a head start of c
    if call('HEXISTS', KEYS[k + 1], a) == 1 then
      -- A worker holds it. The field 'again <job>' keeps the largest head start, for the step 'release' to apply.
      if tonumber(call('HGET', KEYS[k + 1], 'again ' .. a) or -1) < tonumber(c) then call('HSET', KEYS[k + 1], 'again ' .. a, c) end
    else
      local at, due = math.max(tonumber(b), now()) - tonumber(c), call('ZSCORE', key, a)
      if not due or tonumber(due) > at then schedule(k, a, at) end
    end
  elseif step == 'cancel' then -- take job a off the queue, unless a worker holds it
    if call('HEXISTS', KEYS[k + 1], a) == 0 then
      call('ZREM', key, a)
      call('HDEL', KEYS[k + 3], a)
    end
  elseif step == 'renew' then -- job a is held for b ms more
    call('ZADD', key, string.format('%d', now() + tonumber(b)), a)
  elseif step == 'release' then -- end the lease on job a, which is next due in b ms, or never if b is negative
    -- It is due at once if it was woken while held, or if its record, the fifth key, no longer has version c.
    local woken = call('HGET', KEYS[k + 1], 'again ' .. a)
    call('HDEL', KEYS[k + 1], a, 'again ' .. a)
    local rest = tonumber(b)
    if woken or (c ~= '' and call('HGET', KEYS[k + 4], 'v') ~= c) then rest = 0 end
    if rest < 0 then call('ZREM', key, a) else schedule(k, a, now() + rest - tonumber(woken or 0)) end
  else -- any other step is a Redis command
    call(step, key, unpack(ARGV, i + 3, i + 2 + count))
  end
  i = i + 3 + count
end

return saved()
