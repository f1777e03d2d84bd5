-- take leases the due jobs of one queue to a worker. A lease moves a job's due time to the lease's end, which is how
-- a dead worker's jobs pass to another. So if the reply is lost, the jobs wait for one lease.
--
-- KEYS[1]  the sorted set of jobs, by due time in ms
-- KEYS[2]  the hash of each held job's lease token; its field 'again <job>' says that a job was woken while held
-- KEYS[3]  the list on which idle workers block
-- KEYS[4]  the hash of each failing job's count of failures
-- ARGV[1]  the token of the new leases
-- ARGV[2]  the length of a lease, in ms
-- ARGV[3]  the most jobs to take
-- ARGV[4]  the ms by which a job must be overdue to be taken
--
-- Replies with the ms until the next job is due (-1 if there is none), then each job and its count of failures.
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
-- More jobs are due than this worker took, so wake another.
if reply[1] == '0' and redis.call('LLEN', KEYS[3]) == 0 then redis.call('RPUSH', KEYS[3], '1') end
return reply
