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

// eventStream reads server-sent events, of any size, and remembers what is needed to resume them.
type eventStream struct {
	lastID string        // of the last whole event; "" if the stream cannot be resumed
	retry  time.Duration // how long the server asks the client to wait before it resumes
}

// next returns the data of the next event that has any, of which it keeps up to limit bytes.
func (s *eventStream) next(ctx context.Context, in *bufio.Reader, limit int) (data text, _ error) {
	id := s.lastID
	for {
		line, err := readText(ctx, in, func() int { return max(limit-len(data.head), tailBytes) }, false)
		if errors.Is(err, io.EOF) && data.size > 0 { // some servers leave out the last blank line
			return data, nil
		} else if err != nil {
			return data, err
		}
		name, value, _ := bytes.Cut(line.head, []byte(":"))
		switch string(bytes.TrimSpace(name)) {
		case "data":
			data.append(text{head: value, tail: line.tail, size: line.size - len("data:")}, limit)
		case "id":
			id = string(bytes.TrimSpace(value))
		case "retry":
			milliseconds, _ := strconv.Atoi(string(bytes.TrimSpace(value)))
			s.retry = time.Duration(milliseconds) * time.Millisecond
		case "": // a blank line ends the event
			if value != nil { // a comment
				continue
			}
			s.lastID = id
			if data.size > 0 {
				return data, nil
			}
		}
	}
}

// append adds a line to a text. The head stops growing at limit bytes, or once it has a gap.
func (t *text) append(line text, limit int) {
	switch {
	case t.size == 0:
		t.head = line.head
	case len(t.head) == t.size && t.size < limit:
		t.head = append(t.head, line.head...)
	}
	t.tail = append(t.tail[max(0, len(t.tail)-tailBytes):], bytes.TrimPrefix(line.tail, []byte("data:"))...)
	t.size += line.size
}
