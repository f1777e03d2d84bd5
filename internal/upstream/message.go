package upstream

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

const (
	// MaxBytes is the most that is kept of any message. The rest is read and dropped.
	MaxBytes = 16 << 20
	// A message that grows past smallBytes waits for a place in largeReads.
	smallBytes = 128 << 10
	// tailBytes is how much of a message's end is always kept.
	tailBytes = 256
)

// largeReads bounds memory, by limiting how many large messages the process reads at once.
var largeReads = make(chan struct{}, 4)

// text is a line or a body, of which only the beginning and the end may have been kept.
type text struct {
	head, tail []byte
	size       int // of the whole text, with what was dropped
}

// readText reads to the end of the line or, with whole set, of the input. It keeps the first limit() bytes as the
// head, and calls limit again as the text grows.
func readText(ctx context.Context, in *bufio.Reader, limit func() int, whole bool) (t text, _ error) {
	large := false
	for {
		chunk, err := in.ReadSlice('\n')
		t.size += len(chunk)
		if t.size > smallBytes && !large {
			select {
			case largeReads <- struct{}{}:
				defer func() { <-largeReads }()
			case <-ctx.Done():
				return t, ctx.Err()
			}
			large = true
		}
		if len(t.head) == t.size-len(chunk) { // once anything has been dropped, the head must not grow
			t.head = append(t.head, chunk[:min(len(chunk), max(limit()-len(t.head), 0))]...)
		}
		t.tail = append(t.tail[max(0, len(t.tail)-tailBytes):], chunk[max(0, len(chunk)-tailBytes):]...)
		switch {
		case errors.Is(err, bufio.ErrBufferFull), err == nil && whole: // there is more to read
		case errors.Is(err, io.EOF) && t.size > 0:
			return t, nil
		default:
			return t, err
		}
	}
}

// message is one JSON-RPC message.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Result  json.RawMessage `json:"result"`
	Error   json.RawMessage `json:"error"`

	text   []byte
	size   int
	cut    bool // text holds only the beginning of size bytes
	failed bool // the end of a cut message says isError
}

// Servers write a reply's ID, and its result's isError, either first or last.
var (
	lastID    = regexp.MustCompile(`"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?}\s*$`)
	lastError = regexp.MustCompile(`[^\\]"isError"\s*:\s*true`)
)

// parse decodes a JSON-RPC message, and closes its JSON if the text was cut. It reports false for anything else, such
// as a line of a server's log.
func (t text) parse() (m message, ok bool) {
	m.text = t.head
	m.size = t.size
	m.cut = len(t.head) < t.size
	if m.cut {
		m.text = jsonval.Close(t.head)
	}
	if json.Unmarshal(m.text, &m) != nil {
		return m, false
	}
	// If a reply's ID was cut off, it is taken from the tail and put at the front.
	if id := lastID.FindSubmatch(t.tail); m.cut && m.ID == nil && id != nil && len(m.text) > len("{}") {
		m.ID = id[1]
		m.Version = "2.0"
		m.text = fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%s`, m.ID, bytes.TrimSpace(m.text)[1:])
	}
	m.failed = m.cut && lastError.Match(t.tail)
	return m, m.Version == "2.0"
}
