-- intact reports whether a replica's commit log, the stream named by trail, still has the last entry that it saw.
-- Entries are trimmed only up to one that was found, so a log that begins after seen has lost nothing.
local function intact(trail, seen)
  if seen == '' then return true end
  local found = redis.call('XREVRANGE', trail, seen, '-', 'COUNT', '1')[1]
  if found then return found[1] == seen end
  return redis.call('EXISTS', trail) == 1
end
