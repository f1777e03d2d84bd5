package auditlog

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/hmac"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// This file checks an exported audit log, without the store. An export has one JSON line for each record, and then a
// Trailer. Two hash chains are involved. The file's chain is in the "chain" member of each line, and the Trailer's
// signatures cover it. The log's own chain is worked out again from the records, to be compared with a checkpoint.

const maxLineBytes = 64 << 20

// Trusted is what a verifier has from somewhere other than the export. Any part may be left out.
type Trusted struct {
	HMAC       string // the secret key, MASTBOT_AUDIT_KEY
	PublicKey  PublicKey
	Checkpoint *Checkpoint
}

// Verified is an export that has passed, and what it was checked against.
type Verified struct {
	Trailer
	trusted Trusted
	// first and last are the numbers of its first and last records.
	first, last int64
}

// verifier reads an export, a line at a time.
type verifier struct {
	Verified
	chain     string  // the file's chain, as of the last line that was read
	linesRead int64   // including the Trailer
	skipped   Numbers // the numbers that the export's records jump over
	// signedMessage is the text that the Trailer's Ed25519 signature should cover.
	signedMessage string
	// logHash is the log's own chain, worked out up to the checkpoint.
	logHash           hash
	reachedCheckpoint bool
}

// Verify checks an export's chain and count, and checks it against all that is trusted. With nothing trusted, it
// detects only accidents, since anyone can work out a new chain.
//
// It fails if the export says that the log was tampered with. Lesser gaps are no error: see [Verified.Sentences].
func Verify(r io.Reader, trusted Trusted) (Verified, error) {
	v := verifier{Verified: Verified{trusted: trusted}}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineBytes)
	for number := 1; lines.Scan(); number++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		if err := v.readLine(line, number); err != nil {
			return v.Verified, err
		}
	}
	// An unfiltered export should skip no number. If its Trailer lists no gap, those that it skips count as missing.
	if v.Filter == (Filter{}) && v.Missing == nil && v.Rewound == nil {
		v.Missing = v.skipped
	}
	// The first of these that fails gives the error. Fault is any tampering that the Trailer reports.
	return v.Verified, cmp.Or(lines.Err(), v.checkEnd(), v.checkSignatures(), v.Fault(), v.checkCheckpoint())
}

// readLine takes in one line of the export, which must be a record or the Trailer. number is the line's, for errors.
func (v *verifier) readLine(line []byte, number int) error {
	if v.hasTrailer() {
		return fmt.Errorf("line %d follows the export's last line", number)
	}
	if bytes.HasPrefix(line, []byte(`{"format":`)) {
		// A Trailer that cannot be decoded is left to the checks that follow.
		err := json.Unmarshal(line, &v.Trailer)
		if err == nil && v.Format > Format {
			return fmt.Errorf("the export has format %d, and this mastbot reads format %d: upgrade mastbot", v.Format, Format)
		}
	}
	// A record's line ends with ,"chain":"HASH"}. The Trailer's may also have signatures, as in
	// ,"signed":"ED25519","chain":"HASH","signature":"HMAC"}.
	// body is the line up to its "chain" member. It is empty if the line has none.
	body := line[:max(bytes.LastIndex(line, []byte(chainMember)), 0)]
	if v.Ed25519 != "" { // this line is the Trailer, and has an Ed25519 signature
		unsigned := bytes.TrimSuffix(body, []byte(ed25519Member+v.Ed25519+`"`))
		v.signedMessage = exportMessage(v.chain, unsigned)
	}
	v.chain = link(v.chain, body)
	wantEnd := chainMember + v.chain
	if v.HMAC != "" { // this line is the Trailer, and has an HMAC
		wantEnd += hmacMember + v.HMAC
	}
	if string(line[len(body):]) != wantEnd+`"}` {
		return fmt.Errorf("the chain breaks at line %d: it was altered or moved, or a line before it was removed", number)
	}
	v.linesRead++
	if seq := seqOf(line); seq > 0 {
		v.noteRecord(seq, body)
	} else if !v.hasTrailer() {
		return fmt.Errorf("line %d is not a record", number)
	}
	return nil
}

// hasTrailer reports whether the Trailer has been read. No other line sets Format.
func (v *verifier) hasTrailer() bool { return v.Format != 0 }

// noteRecord takes in a record whose line has passed the file's chain.
func (v *verifier) noteRecord(seq int64, body []byte) {
	v.extendLogHash(seq, body)
	if v.first == 0 {
		v.first = seq
	} else {
		v.skipped.add(v.last+1, seq-1) // adds nothing if the two records are consecutive
	}
	v.last = seq
}

// seqOf returns the number of the record on a line, or 0 if the line is no record.
func seqOf(line []byte) int64 {
	rest, isRecord := bytes.CutPrefix(line, []byte(`{"seq":`))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	if seq, err := strconv.ParseInt(string(digits), 10, 64); isRecord && err == nil {
		return seq
	}
	return 0
}

// endsWithFollows matches the member ,"follows":"HASH" at the end of a line's body.
var endsWithFollows = lazy.Regexp(followsMember + `([0-9a-f]{64})"$`)

// extendLogHash works a record into the log's own chain, up to the checkpoint.
func (v *verifier) extendLogHash(seq int64, body []byte) {
	checkpoint := v.trusted.Checkpoint
	if checkpoint == nil || seq > checkpoint.Seq {
		return
	}
	if v.first == 0 { // the first record may give the log's chain before it, in a member that the export added
		if found := endsWithFollows().FindSubmatch(body); found != nil {
			_, _ = hex.Decode(v.logHash[:], found[1]) // the pattern lets only hex through
			body = body[:len(body)-len(found[0])]
		}
	}
	v.logHash = nextHash(v.logHash, digestOf(string(body)))
	v.reachedCheckpoint = seq == checkpoint.Seq
}

// checkEnd checks that the export has its Trailer, and as many records as that says.
func (v *verifier) checkEnd() error {
	switch {
	case !v.hasTrailer():
		return errors.New("the last line, with the count, is missing: the export was cut short")
	case v.Count != v.linesRead-1:
		return fmt.Errorf("the export should hold %d records, and holds %d", v.Count, v.linesRead-1)
	}
	return nil
}

// checkSignatures checks the Trailer's signature for each key that is trusted. With a public key, it also fails if the
// export has an unreadable record.
func (v *verifier) checkSignatures() error {
	secret, public := v.trusted.HMAC, v.trusted.PublicKey
	switch {
	case secret != "" && v.HMAC == "":
		return errors.New("the export is not signed: it was made without MASTBOT_AUDIT_KEY, or its signature was removed")
	case secret != "" && !hmac.Equal([]byte(v.HMAC), []byte(hmacOf(secret, v.chain))):
		return errors.New("the signature is wrong: the export was rewritten, or was signed with another MASTBOT_AUDIT_KEY")
	case public == nil:
		return nil
	case v.Ed25519 == "":
		return errors.New("the export has no signature for a public key: it was made without MASTBOT_KEY or by an earlier release, or its signature was removed")
	case !public.verifies(v.signedMessage, v.Ed25519):
		return errors.New("the signature is wrong: the export was rewritten, or was made with another MASTBOT_KEY")
	case v.Unreadable != nil:
		return fmt.Errorf("%s was forged, altered or damaged in Redis", v.Unreadable)
	}
	return nil
}

// checkCheckpoint checks that the records up to the trusted checkpoint, if there is one, give that checkpoint's hash.
func (v *verifier) checkCheckpoint() error {
	c, public := v.trusted.Checkpoint, v.trusted.PublicKey
	if c == nil {
		return nil
	}
	wasLost := slices.ContainsFunc(v.Rewound, func(span Range) bool { return span.first() <= c.Seq && c.Seq <= span.last() })
	// After is the number of the record after which the export begins. That filter alone leaves no gap between records.
	isFiltered := v.Filter != Filter{After: v.Filter.After}
	end := max(v.last, v.Filter.After, v.First-1) // an export that holds no record ends where it would have begun
	switch {
	case isFiltered:
		return errors.New("only a full export can be held against a checkpoint, and this one is filtered")
	case public != nil && c.signature != "" && !public.verifies(c.message(), c.signature):
		return errors.New("that key did not sign the checkpoint; for one from before a change of key, leave out --public-key")
	case c.Seq > end:
		return fmt.Errorf("the checkpoint is of record %d, and the export ends at record %d: the log's end was cut off, or the export is older", c.Seq, end)
	case v.Count == 0:
		return fmt.Errorf("the export begins after record %d and holds no record, so there is nothing to hold against the checkpoint", end)
	case c.Seq < v.first:
		return fmt.Errorf("the checkpoint is of record %d, and the export begins at record %d: use a later checkpoint", c.Seq, v.first)
	case wasLost:
		return fmt.Errorf("the checkpoint is of record %d, which the log says was lost in a rewind", c.Seq)
	case !v.reachedCheckpoint || v.logHash != c.hash:
		return fmt.Errorf("the records up to %d are not those that the checkpoint was made of: the log was rewritten", c.Seq)
	}
	return nil
}

// Sentences says what has been proved of an export, and what has not.
func (v Verified) Sentences() []string {
	sentences := v.Gaps(v.Filter.After) // these are about records that were trimmed, lost in a rewind or unreadable
	say := func(format string, values ...any) { sentences = append(sentences, fmt.Sprintf(format, values...)) }
	if v.trusted.HMAC != "" {
		say("The signature is good. It shows that the file is as it was exported, unless someone else has MASTBOT_AUDIT_KEY.")
	}
	switch {
	case v.trusted.PublicKey != nil:
		say("Proved: whoever has the store's key made this file, and it has not changed since.")
		sentences = append(sentences, v.chainSentences()...)
	case v.trusted.HMAC == "" && v.trusted.Checkpoint == nil:
		say("With no --public-key, --checkpoint or MASTBOT_AUDIT_KEY, this detects only accidents: someone could have rewritten the whole chain.")
	case v.trusted.Checkpoint == nil:
		say("Not proved: that Redis was untouched before the export. That takes --public-key or --checkpoint.")
	}
	c := v.trusted.Checkpoint
	if c == nil {
		say("Not proved: that the end of the log was never cut off, even if it has grown again since. Only --checkpoint can show that.")
		return sentences
	}
	say("Proved: nothing in %s was changed, added or taken out since the checkpoint was made.", Numbers{{v.first, c.Seq}})
	if v.last > c.Seq {
		say("Not proved by the checkpoint: %s, which came after it.", Numbers{{c.Seq + 1, v.last}})
	}
	say("Not proved: that no record after %d was cut off. A later checkpoint can show that.", c.Seq)
	return sentences
}

// chainSentences says which records a signed export vouches for.
func (v Verified) chainSentences() (sentences []string) {
	for _, part := range []struct {
		records Numbers
		words   string
	}{
		{v.Vouched, "Proved: nothing in %s was changed, added or taken out in Redis after the chain took them in, which was within a minute."},
		{v.Late, "Not proved: that nothing happened to %s before the chain took them in. They were written by an earlier release or while no bot ran, or else the chain was made anew."},
		{v.OtherKey, "Not proved: that nothing happened to %s before the store had this key."},
		{v.Unchained, "Not proved: that nothing happened to %s in Redis. The chain had yet to take them in, which a running bot does within seconds."},
	} {
		if part.records != nil {
			sentences = append(sentences, fmt.Sprintf(part.words, part.records))
		}
	}
	return sentences
}
