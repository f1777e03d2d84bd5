-- take leases due jobs. KEYS: jobs by due time, their holders, the list that wakes idle workers, counts of failures.
-- ARGV: token, lease in ms, limit, and the ms by which a job must be overdue.
-- A held job is due when its lease ends, which is how a dead worker's jobs pass to another.
-- Replies with the ms until the next job is due (-1 if there is none), then each job and its count of failures.
-- If the reply is lost, the jobs wait one lease.
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local reply = {'-1'}
for _, job in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], '0', string.format('%d', now - ARGV[4]), 'LIMIT', '0', ARGV[3])) do
  redis.call('ZADD', KEYS[1], string.format('%d', now + ARGV[2]), job)
  redis.call('HSET', KEYS[2], job, ARGV[1])
  redis.call('HDEL', KEYS[2], 'again ' .. job)
  table.insert(reply, job)
  table.insert(reply, redis.call('HGET', KEYS[4], job) or '0')
end
local first = redis.call('ZRANGE', KEYS[1], '0', '0', 'WITHSCORES')
if first[2] then reply[1] = string.format('%d', math.max(tonumber(first[2]) - now, 0)) end
if reply[1] == '0' and redis.call('LLEN', KEYS[3]) == 0 then redis.call('RPUSH', KEYS[3], '1') end -- more than this worker can take
return reply
