-- chain appends a part to the audit log's hash chain, unless the chain or the log is no longer as it was read.
-- A part holds the hashes of a run of audit records, and is stored under the ID of the last of them.
-- KEYS: the chain, the log, and the copy of the chain's last part. The first two are streams whose entries have one
-- field, 'r'. The copy is a hash, with the part's ID in v and the part in b.
-- ARGV: the ID of the chain's last part or "", the ID of the new part's last record, that record as stored, the new part,
-- and its copy.
-- Replies 1 if it was appended, and otherwise 0.
local top = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', '1')[1]
local record = redis.call('XRANGE', KEYS[2], ARGV[2], ARGV[2])[1]
-- An entry comes as {ID, {'r', value}}, so top[1] is an ID and record[2][2] is a stored record.
local last = ''
if top then
  last = top[1]
elseif redis.call('EXISTS', KEYS[1]) == 1 then -- every part has been trimmed away
  last = redis.call('HGET', KEYS[3], 'v') or ''
end
if last ~= ARGV[1] or not record or record[2][2] ~= ARGV[3] then return 0 end
redis.call('XADD', KEYS[1], ARGV[2], 'r', ARGV[4])
redis.call('HSET', KEYS[3], 'v', ARGV[2], 'b', ARGV[5])
return 1
