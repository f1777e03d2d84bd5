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

// This file reads a server's JSON-RPC messages in bounded memory. Of a message that is too long, it keeps the beginning
// and the end. That is enough to match a reply to its call, and to tell whether the tool failed.

const (
	// MaxBytes is the highest limit that is given to readText. The rest of a message is read and dropped.
	MaxBytes = 16 << 20
	// A message that grows past smallBytes waits for a place in largeReads.
	smallBytes = 128 << 10
	// tailBytes is how much of a message's end is always kept.
	tailBytes = 256
)

// largeReads bounds memory, by limiting how many of one server's large messages are read at once. Each server has its
// own, so that one which stalls in mid-message holds up no other.
type largeReads chan struct{}

func newLargeReads() largeReads { return make(largeReads, 4) }

// boundedText is a line or a body, of which only the beginning and the end may have been kept.
type boundedText struct {
	head []byte // the beginning, which is the whole text if its length is size
	tail []byte // the end, which may overlap head
	size int    // of the whole text, with what was dropped
}

// extent says how far readText reads.
type extent int

const (
	toEndOfLine extent = iota
	toEndOfInput
)

// readText reads one line, or all of the input. It keeps the first limit() bytes as the head, and calls limit again as
// the text grows, because the calls to a child process share one pipe, whose limit is the highest of theirs. It returns
// io.EOF only if there was nothing left to read.
func (places largeReads) readText(ctx context.Context, in *bufio.Reader, limit func() int, upTo extent) (t boundedText, _ error) {
	large := false // whether this read holds one of the places
	for {
		chunk, err := in.ReadSlice('\n')
		t.size += len(chunk)
		if t.size > smallBytes && !large {
			select {
			case places <- struct{}{}:
				defer func() { <-places }()
			case <-ctx.Done():
				return t, ctx.Err()
			}
			large = true
		}
		nothingDropped := len(t.head) == t.size-len(chunk)
		if nothingDropped { // otherwise the head must not grow, or it would have a gap
			room := max(limit()-len(t.head), 0)
			t.head = append(t.head, chunk[:min(len(chunk), room)]...)
		}
		t.tail = append(tailOf(t.tail), tailOf(chunk)...)
		switch {
		case errors.Is(err, bufio.ErrBufferFull): // the line goes on
		case err == nil && upTo == toEndOfInput: // another line may follow
		case errors.Is(err, io.EOF) && t.size > 0:
			return t, nil
		default:
			return t, err
		}
	}
}

// tailOf returns the last tailBytes bytes of b, or all of a shorter b.
func tailOf(b []byte) []byte { return b[max(0, len(b)-tailBytes):] }

// message is one JSON-RPC message. A reply has no Method, and a notification has no ID.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Result  json.RawMessage `json:"result"`
	Error   json.RawMessage `json:"error"`

	text           []byte // the message as valid JSON
	size           int    // how many bytes the server sent
	cut            bool   // text holds only the beginning of those bytes
	endSaysIsError bool   // the message was cut, and its end has "isError": true
}

// Servers write a reply's ID, and its result's isError, either first or last. These find them in the tail of a reply
// that was cut.
var (
	// idAtEnd matches `"id":7}` and `"id":7,"jsonrpc":"2.0"}` at the very end, and captures the 7.
	idAtEnd = regexp.MustCompile(`"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?}\s*$`)
	// isErrorTrue matches `"isError":true`, but not with an escaped quote, as it would have inside a string.
	isErrorTrue = regexp.MustCompile(`[^\\]"isError"\s*:\s*true`)
)

// parse decodes a JSON-RPC message, and closes its open strings and brackets if the text was cut. It reports false
// for anything else, such as a line of a server's log.
func (t boundedText) parse() (m message, ok bool) {
	m.text = t.head
	m.size = t.size
	m.cut = len(t.head) < t.size
	if m.cut {
		m.text = jsonval.RepairCut(t.head)
	}
	if json.Unmarshal(m.text, &m) != nil {
		return m, false
	}
	// If a reply's ID was cut off, it is taken from the tail and put at the front.
	id := idAtEnd.FindSubmatch(t.tail)
	lostID := m.cut && m.ID == nil
	hasMembers := len(m.text) > len("{}") // one must follow the comma below
	if lostID && id != nil && hasMembers {
		m.ID = id[1]
		m.Version = "2.0"
		afterBrace := bytes.TrimSpace(m.text)[1:]
		m.text = fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%s`, m.ID, afterBrace)
	}
	m.endSaysIsError = m.cut && isErrorTrue.Match(t.tail)
	return m, m.Version == "2.0"
}
