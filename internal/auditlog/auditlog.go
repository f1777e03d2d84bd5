// Package auditlog exports audit records as chained JSON Lines, and verifies an export.
//
// Each line is a JSON object whose last member is "chain": the SHA-256, in hex,
// of the previous line's chain followed by this line up to that member. The last
// line holds the count, the filter and, given a key, an HMAC-SHA256 of its own chain.
package auditlog

import (
	"bufio"
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/plaintext"
)

// Format is the version of an export.
const Format = 1

const (
	chainMember     = `,"chain":"`
	signatureMember = `","signature":"`
	maxLineBytes    = 64 << 20
)

// Filter selects records. The zero Filter selects all.
type Filter struct {
	Since  time.Time `json:"since,omitzero"`
	Until  time.Time `json:"until,omitzero"`
	Tool   string    `json:"tool,omitempty"`   // a glob
	Person string    `json:"person,omitempty"` // an approver's name or a Slack ID
}

func (f Filter) selects(r approval.Record) bool {
	named := func(p approval.Person) bool { return p.Name == f.Person || p.SlackID == f.Person }
	return !r.Time.Before(f.Since) && (f.Until.IsZero() || r.Time.Before(f.Until)) &&
		(f.Tool == "" || plaintext.Glob(f.Tool, r.Tool)) &&
		(f.Person == "" || named(r.Actor) || slices.ContainsFunc(r.Approvers, named))
}

// Trailer is an export's last line.
type Trailer struct {
	Format    int       `json:"format"`
	Count     int64     `json:"count"`
	Exported  time.Time `json:"exported"`
	Filter    Filter    `json:"filter"`
	Signature string    `json:"signature,omitempty"`
}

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

// Export writes the selected records, holding one at a time. An export that
// fails midway has no last line, and so does not verify.
func Export(w io.Writer, records iter.Seq2[approval.Record, error], filter Filter, key string) error {
	out, chain := bufio.NewWriter(w), ""
	write := func(value any, key string) error {
		body := plaintext.SpellJSON(jsonval.Compact(value))
		body = body[:len(body)-1]
		chain = link(chain, []byte(body))
		end := chain
		if key != "" {
			end += signatureMember + sign(key, chain)
		}
		_, err := out.WriteString(body + chainMember + end + "\"}\n")
		return err
	}
	trailer := Trailer{Format: Format, Exported: time.Now().UTC(), Filter: filter}
	for record, err := range records {
		if err == nil && filter.selects(record) {
			trailer.Count++
			err = write(record, "")
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(write(trailer, key), out.Flush())
}

// Verify checks an export. With a key it must carry that key's signature.
// Without one, only accidents are detected: anyone can work out a new chain.
func Verify(r io.Reader, key string) (Trailer, error) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineBytes)
	var trailer Trailer
	chain, count := "", int64(0)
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
	}
	return trailer, nil
}
