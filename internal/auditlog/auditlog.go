// Package auditlog exports audit records as chained JSON Lines, and verifies an export. Start with [Export] and
// [Verify].
//
// Each line is a JSON object that ends with the member "chain". That is the SHA-256, in hex, of the previous line's
// chain followed by this line up to that member.
//
// The last line is a [Trailer], with the count and the filter. Given a key, its chain is followed by "signature", an
// HMAC-SHA256 of that chain. Without a key, anyone can rewrite an export and work out a new chain.
package auditlog

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// Format is the version of an export.
const Format = 1

const (
	chainMember     = `,"chain":"`
	signatureMember = `","signature":"`
	maxLineBytes    = 64 << 20
)

// Filter selects the records that meet all of its fields that are set. Since is inclusive, and Until and After are
// not. The zero Filter selects all.
type Filter struct {
	Since  time.Time `json:"since,omitzero"`
	Until  time.Time `json:"until,omitzero"`
	Tool   string    `json:"tool,omitempty"`   // a glob
	Person string    `json:"person,omitempty"` // an approver's name or a Slack ID
	After  int64     `json:"after,omitempty"`  // a record's number
}

// selects ignores After, which decides where reading begins.
func (f Filter) selects(r approval.Record) bool {
	return !r.Time.Before(f.Since) && (f.Until.IsZero() || r.Time.Before(f.Until)) &&
		(f.Tool == "" || plaintext.Glob(f.Tool, r.Tool)) &&
		(f.Person == "" || involves(r, f.Person))
}

// involves reports whether a person asked for, acted on or approved what a record is about.
func involves(r approval.Record, person string) bool {
	named := func(p approval.Person) bool { return p.Name == person || p.SlackID == person }
	return named(r.Actor) || r.Requester != nil && named(*r.Requester) || slices.ContainsFunc(r.Approvers, named)
}

// Numbers is a list of ranges of record numbers, each with its first and its last.
type Numbers [][2]int64

// add appends a range, or extends the last one if the two touch. It ignores an empty range.
func (n *Numbers) add(first, last int64) {
	switch end := len(*n) - 1; {
	case first > last:
	case end >= 0 && (*n)[end][1]+1 == first:
		(*n)[end][1] = last
	default:
		*n = append(*n, [2]int64{first, last})
	}
}

// String gives the numbers as "record 3" or "records 3, 7 to 9".
func (n Numbers) String() string {
	var words []string
	for _, span := range n {
		if span[0] == span[1] {
			words = append(words, fmt.Sprint(span[0]))
		} else {
			words = append(words, fmt.Sprint(span[0], " to ", span[1]))
		}
	}
	if len(n) == 1 && n[0][0] == n[0][1] {
		return "record " + words[0]
	}
	return "records " + plaintext.Clip(strings.Join(words, ", "), 200)
}

// Log is a store's audit log. A *store.Store is one.
type Log interface {
	LastAudit(ctx context.Context) (int64, error)
	Audit(ctx context.Context, after int64) iter.Seq2[approval.Record, error]
}

// Trailer is an export's last line.
type Trailer struct {
	Format   int       `json:"format"`
	Count    int64     `json:"count"`
	Exported time.Time `json:"exported"`
	Filter   Filter    `json:"filter"`
	// First is the number of the oldest record that the store had after Filter.After. Any between those two were trimmed.
	First int64 `json:"first,omitempty"`
	// Missing lists the numbers after First that the store lacked, and Unreadable those that it could not decode.
	Missing    Numbers `json:"missing,omitempty"`
	Unreadable Numbers `json:"unreadable,omitempty"`
	// Rewound lists the numbers that Redis lost, where a rewound record says so.
	Rewound   Numbers `json:"rewound,omitempty"`
	Signature string  `json:"signature,omitempty"`
}

// link returns the chain of a line, given the chain of the line before it. That is "" for the first line.
func link(previous string, body []byte) string {
	h := sha256.New()
	h.Write([]byte(previous))
	h.Write(body)
	return hex.EncodeToString(h.Sum(nil))
}

func sign(key, chain string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(chain))
	return hex.EncodeToString(mac.Sum(nil))
}

// Verify checks an export's chain and count, and returns its last line. With a key, the export must carry that key's
// signature. Without one, only accidents are detected, since anyone can work out a new chain.
//
// Missing records are an error too. Unreadable and rewound ones are not, so look for those in the Trailer.
func Verify(r io.Reader, key string) (Trailer, error) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineBytes)
	var trailer Trailer
	var chain string
	var count, previous int64
	var skipped Numbers
	for number := 1; lines.Scan(); number++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		if trailer.Format != 0 {
			return trailer, fmt.Errorf("line %d follows the export's last line", number)
		}
		if bytes.HasPrefix(line, []byte(`{"format":`)) && json.Unmarshal(line, &trailer) == nil && trailer.Format > Format {
			return trailer, fmt.Errorf("the export has format %d, and this mastbot reads format %d: upgrade mastbot", trailer.Format, Format)
		}
		split := max(bytes.LastIndex(line, []byte(chainMember)), 0)
		chain = link(chain, line[:split])
		end := chainMember + chain
		if trailer.Signature != "" {
			end += signatureMember + trailer.Signature
		}
		if string(line[split:]) != end+`"}` {
			return trailer, fmt.Errorf("the chain breaks at line %d: it was altered or moved, or a line before it was removed", number)
		}
		count++
		if seq := seqOf(line); seq > 0 {
			skipped.add(cmp.Or(previous, seq)+1, seq-1)
			previous = seq
		}
	}
	if trailer.Filter == (Filter{}) && trailer.Missing == nil && trailer.Rewound == nil { // an export need not list them
		trailer.Missing = skipped
	}
	switch {
	case lines.Err() != nil:
		return trailer, lines.Err()
	case trailer.Format == 0:
		return trailer, errors.New("the last line, with the count, is missing: the export was cut short")
	case trailer.Count != count-1:
		return trailer, fmt.Errorf("the export should hold %d records, and holds %d", trailer.Count, count-1)
	case key != "" && trailer.Signature == "":
		return trailer, errors.New("the export is not signed: it was made without MASTBOT_AUDIT_KEY, or its signature was removed")
	case key != "" && !hmac.Equal([]byte(trailer.Signature), []byte(sign(key, chain))):
		return trailer, errors.New("the signature is wrong: the export was rewritten, or was signed with another MASTBOT_AUDIT_KEY")
	case trailer.Missing != nil:
		return trailer, fmt.Errorf("the log had been cut into when it was exported: missing from Redis was %s", trailer.Missing)
	}
	return trailer, nil
}

var leadingSeq = regexp.MustCompile(`^\{"seq":(\d+),`)

// seqOf returns the number of the record on a line, or 0 if the line is no record.
func seqOf(line []byte) (seq int64) {
	if match := leadingSeq.FindSubmatch(line); match != nil {
		seq, _ = strconv.ParseInt(string(match[1]), 10, 64)
	}
	return seq
}
