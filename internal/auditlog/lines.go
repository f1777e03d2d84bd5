package auditlog

import (
	"crypto/sha256"
	"strconv"
	"strings"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/lazy"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
)

// This file says which bytes stand for an audit record, and how they are hashed into the log's chain. The chain in every
// existing store depends on these results, so they must never change.

type hash = [sha256.Size]byte

// unescapeHTML takes back the escapes that encoding/json writes for <, > and &, since a line that is encoded anew has
// none. The first pair replaces an escaped backslash with itself, so that its second half is not taken for the start of
// an escape.
var unescapeHTML = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// lineOf returns a record's JSON as it was written, but with its number, and without its closing brace so that an export
// can add members. A record is stored with the number 0, since Redis numbers it. So for record 7:
//
//	stored: {"seq":0,"event":"frozen"}
//	line:   {"seq":7,"event":"frozen"
//
// e.JSON is the stored text. If that has any other form, or could not be read, the decoded e.Record is encoded anew.
func lineOf(e work.AuditEntry) string {
	rest, isAsWritten := strings.CutPrefix(string(e.JSON), `{"seq":0,`)
	if !isAsWritten || strings.ContainsAny(rest, "\r\n") || !strings.HasSuffix(rest, "}") {
		return strings.TrimSuffix(jsonval.Compact(e.Record), "}")
	}
	if strings.Contains(rest, `\u00`) {
		rest = unescapeHTML.Replace(rest)
	}
	return `{"seq":` + strconv.FormatInt(e.Seq, 10) + "," + rest[:len(rest)-1]
}

// unreadableLine matches the line of a record that could not be read, up to where it says why.
var unreadableLine = lazy.Regexp(`^\{"seq":\d+,"time":"0001-01-01T00:00:00Z","event":"unreadable"`)

// digestOf is the digest of a record's line. It is the same whichever characters beyond ASCII are escaped there.
// Of an unreadable record it covers only the start, since the reason that follows depends on who tried to read it.
func digestOf(line string) hash {
	if start := unreadableLine().FindString(line); start != "" {
		line = start
	}
	return sha256.Sum256([]byte(plaintext.ASCIIJSON(line)))
}

// nextHash returns the chain's hash after a record, from the hash before it and its digest. The chain begins at zero.
func nextHash(before, digest hash) hash { return sha256.Sum256(append(before[:], digest[:]...)) }

// hashAt returns the chain's hash after the record numbered seq. part.Hashes holds the hash before the part's first
// record, and then the hash after each of its records. So ok is false unless seq is from part.First-1 to part.Last.
// It is also false if the part could not be read.
func hashAt(part work.ChainPart, seq int64) (_ hash, ok bool) {
	i := (seq - part.First + 1) * sha256.Size
	if part.Hashes == nil || i < 0 || i+sha256.Size > int64(len(part.Hashes)) {
		return hash{}, false
	}
	return hash(part.Hashes[i:]), true
}
