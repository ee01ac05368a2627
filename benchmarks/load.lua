-- For wrk: post each line of a file in rotation, and end with one line of JSON.
-- In a body, @unique@ becomes eight digits that differ from request to request.
local prepared, sent = {}, 0
local unique, first = false, os.time() % 1000 * 100000

function init(arguments)
  wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
  for line in io.lines(arguments[1]) do
    table.insert(prepared, wrk.format(nil, nil, nil, line))
    unique = unique or line:find("@unique@", 1, true)
  end
end

function request()
  sent = sent + 1
  local text = prepared[1 + sent % #prepared]
  return unique and text:gsub("@unique@", string.format("%08d", first + sent)) or text
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "p50_ms": %f, "p99_ms": %f, "refused": %d, "broken": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.status, errors.connect + errors.read + errors.write + errors.timeout
  ))
end
