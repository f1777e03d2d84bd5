-- commit applies a list of steps, all or none. It knows no rules: Go lists the checks, then the writes.
-- KEYS: the key by which this commit is recognised if it is sent again, the guard, and the replica's commit log.
-- Steps name further keys by index.
-- ARGV: the commit's label, for whoever watches; 1 if it must be recognised, or 0 if a resend is harmless;
-- its deadline in ms (0 for none); "check" to be refused during a suspected loss, "trail" for that and to add
-- an entry to the commit log, or "" for neither;
-- the last entry seen; then for each step its name, key index, argument count and arguments.
-- Replies "saved" (again for a resend) with the entry and the last audit number, or "upset", "stale", "late", "backlog",
-- "frozen" or "unsent". Those six mean that nothing was written, and "upset" means that a loss is suspected.
local call = redis.call
local recognised, deadline = ARGV[2] == '1', tonumber(ARGV[3])
local seq = 0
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
local function schedule(k, job, at)
  call('ZADD', KEYS[k], string.format('%d', at), job)
  if at < now() + 2000 and call('LLEN', KEYS[k + 2]) == 0 then call('RPUSH', KEYS[k + 2], '1') end
end

local i, last = 6, #ARGV
while i <= last do
  local step, k, count = ARGV[i], tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2])
  local key, a, b, c = KEYS[k], ARGV[i + 3], ARGV[i + 4], ARGV[i + 5]
  if step == 'expect' then -- field a of the hash holds b
    if (call('HGET', key, a) or '') ~= b then return 'stale' end
  elseif step == 'unfrozen' then -- there is no freeze
    if call('EXISTS', key) == 1 then return 'frozen' end
  elseif step == 'unlisted' then -- the index of the narrow freezes lacks a
    if string.find(call('HGET', key, 's') or '', a, 1, true) then return 'frozen' end
  elseif step == 'room' then -- the list is shorter than a
    if call('LLEN', key) >= tonumber(a) then return 'backlog' end
  elseif step == 'sent' then -- thread a has no job in the queue
    if call('ZSCORE', key, a) then return 'unsent' end
  elseif step == 'checked' then -- the last check; only writes follow
    if deadline > 0 and now() >= deadline then return 'late' end
  elseif step == 'raise' then -- the number is at least a
    if (tonumber(call('GET', key)) or 0) < tonumber(a) then call('SET', key, a) end
  elseif step == 'audit' then -- append a under the next number, which the following key counts
    seq = call('INCR', KEYS[k + 1])
    call('XADD', key, string.format('%d-0', seq), 'r', a)
  elseif step == 'report' then -- queue the record just appended
    call('RPUSH', key, string.format('#%d', seq))
  elseif step == 'wake' then -- job a is due by time b, less a head start of c
    if call('HEXISTS', KEYS[k + 1], a) == 1 then
      if tonumber(call('HGET', KEYS[k + 1], 'again ' .. a) or -1) < tonumber(c) then call('HSET', KEYS[k + 1], 'again ' .. a, c) end
    else
      local at, due = math.max(tonumber(b), now()) - tonumber(c), call('ZSCORE', key, a)
      if not due or tonumber(due) > at then schedule(k, a, at) end
    end
  elseif step == 'cancel' then -- job a has nothing left to do
    if call('HEXISTS', KEYS[k + 1], a) == 0 then
      call('ZREM', key, a)
      call('HDEL', KEYS[k + 3], a)
    end
  elseif step == 'renew' then -- job a is held for b ms more
    call('ZADD', key, string.format('%d', now() + tonumber(b)), a)
  elseif step == 'release' then -- job a rests b ms (for good if negative), if the fifth key still has version c
    local woken = call('HGET', KEYS[k + 1], 'again ' .. a)
    call('HDEL', KEYS[k + 1], a, 'again ' .. a)
    local rest = tonumber(b)
    if woken or (c ~= '' and call('HGET', KEYS[k + 4], 'v') ~= c) then rest = 0 end
    if rest < 0 then call('ZREM', key, a) else schedule(k, a, now() + rest - tonumber(woken or 0)) end
  else
    call(step, key, unpack(ARGV, i + 3, i + 2 + count))
  end
  i = i + 3 + count
end

return saved()
