package upstream

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"strconv"
	"time"
)

// eventStream reads the server-sent events with which an MCP server may answer a call over HTTP. It remembers what is
// needed to resume a stream that breaks. An event is lines of the form "name: value", and ends at a blank line:
//
//	id: 3
//	retry: 500
//	data: {"jsonrpc": "2.0", "id": 7, "result": {}}
type eventStream struct {
	reads  largeReads
	lastID string        // of the last whole event; "" if the stream cannot be resumed
	retry  time.Duration // how long the server asks the client to wait before it resumes
}

// next returns the data of the next event that has any. Its head is about the first limit bytes, its tail is the last
// few hundred, and its size counts every byte. The tail is kept since a reply's ID may come last.
func (s *eventStream) next(ctx context.Context, in *bufio.Reader, limit int) (data boundedText, _ error) {
	id := s.lastID // it becomes s.lastID only once its event is whole
	// Even once data is full, the first tailBytes of each line are kept, which is enough to read its name, or an ID.
	lineLimit := func() int { return max(limit-len(data.head), tailBytes) }
	for {
		// The line keeps its line break.
		line, err := s.reads.readText(ctx, in, lineLimit, toEndOfLine)
		if errors.Is(err, io.EOF) && data.size > 0 { // some servers leave out the last blank line
			return data, nil
		}
		if err != nil {
			return data, err
		}
		name, value, _ := bytes.Cut(line.head, []byte(":"))
		switch string(bytes.TrimSpace(name)) {
		case "data":
			data.appendLine(boundedText{head: value, tail: line.tail, size: line.size - len("data:")}, limit)
		case "id":
			id = string(bytes.TrimSpace(value))
		case "retry":
			milliseconds, _ := strconv.Atoi(string(bytes.TrimSpace(value)))
			s.retry = time.Duration(milliseconds) * time.Millisecond
		case "":
			if value != nil { // a line that begins with a colon is a comment
				continue
			}
			// A blank line ends the event.
			s.lastID = id
			if data.size > 0 {
				return data, nil
			}
		}
	}
}

// appendLine adds one "data:" line to an event's data. The head stops growing once it has reached limit bytes, or once
// anything has been dropped.
func (t *boundedText) appendLine(line boundedText, limit int) {
	switch {
	case t.size == 0:
		t.head = line.head
	case len(t.head) == t.size && t.size < limit:
		t.head = append(t.head, line.head...)
	}
	// The tail of a short line is all of it, and so still begins with "data:".
	t.tail = append(tailOf(t.tail), bytes.TrimPrefix(line.tail, []byte("data:"))...)
	t.size += line.size
}
