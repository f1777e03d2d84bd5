-- chain appends a part to the audit log's hash chain, unless the chain or the log is no longer as it was read.
-- A part holds the hashes of a run of audit records, and is stored under the ID of the last of them.
-- KEYS: the chain, and the log. Both are streams whose entries have one field, 'r'.
-- ARGV: the ID of the chain's last entry or "", the ID of the part's last record, that record as stored, and the part.
-- Replies 1 if it was appended, and otherwise 0.
local top = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', '1')[1]
local record = redis.call('XRANGE', KEYS[2], ARGV[2], ARGV[2])[1]
-- An entry comes as {ID, {'r', value}}, so top[1] is an ID and record[2][2] is a stored record.
if (top and top[1] or '') ~= ARGV[1] or not record or record[2][2] ~= ARGV[3] then return 0 end
redis.call('XADD', KEYS[1], ARGV[2], 'r', ARGV[4])
return 1
