package auditlog

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// rewind adds the record of a rewind, as number 100, and chains it.
func (l *log) rewind(t *testing.T) {
	l.last = 99
	l.grow(1, time.Now())
	l.entries[len(l.entries)-1].Event = approval.EventRewound
	l.chained(t, signer)
}

func TestAFeedThatGoesOnThroughARestoreVerifies(t *testing.T) {
	for name, unchained := range map[string]int{"all were chained": 0, "the last were not chained yet": 2} {
		l := upTo(3).chained(t, signer)
		backup := *l
		l.grow(3, time.Now()).chained(t, signer).grow(unchained, time.Now())
		var out strings.Builder
		f := follower{exporter: newExporter(&out, l, Filter{}, Keys{Signer: signer})}
		before := f.poll(t.Context(), l)
		*l = backup
		l.rewind(t)
		if err := errors.Join(before, f.poll(t.Context(), l), f.writeTrailer(f.finish())); err != nil {
			t.Fatal(err)
		}
		expect(t, name, verdict(out.String(), Trusted{PublicKey: publicKey(t)}), "nothing in records 1 to 6, 100 was changed")
	}
}

func TestARewindDoesNotHideARemovalJustBeforeIt(t *testing.T) {
	l := upTo(3).chained(t, signer).grow(3, time.Now()).chained(t, signer)
	l.rewind(t)
	l.entries = slices.Delete(l.entries, 3, 6)
	l.parts = slices.Delete(l.parts, 1, 2)
	expect(t, "a removal", verdict(exportOf(t, l, Filter{}, Keys{Signer: signer}), Trusted{}), "FAILS", "at record 100")
}

func TestAnExportThatIsAheadOfTheChainMatchesALaterCheckpoint(t *testing.T) {
	for name, chained := range map[string]int{"the first record is not chained": 4, "nor are some before it": 2, "there is no chain": 0} {
		l := upTo(chained).chained(t, signer).grow(6-chained, time.Now())
		export := exportOf(t, l, Filter{After: 4}, Keys{})
		checkpoint := l.chained(t, signer).checkpoint(t, signer)
		expect(t, name, verdict(export, Trusted{Checkpoint: checkpoint}), "nothing in records 5 to 6 was changed")
	}
}

func TestAChainThatIsTrimmedPastTheLogDoesNotSuggestARewrite(t *testing.T) {
	l := upTo(3).chained(t, signer)
	checkpoint := l.checkpoint(t, signer)
	export := exportOf(t, partless{l}, Filter{}, Keys{})
	expect(t, "the export", verdict(export, Trusted{Checkpoint: checkpoint}), "nothing in records 1 to 3 was changed")
}

// partless is a log whose chain has been trimmed away, all but the note of its end.
type partless struct{ *log }

func (partless) Chain(context.Context, int64) iter.Seq2[work.ChainPart, error] {
	return func(func(work.ChainPart, error) bool) {}
}

// chainless is a log whose chain cannot be read.
type chainless struct{ *log }

func (chainless) Chain(context.Context, int64) iter.Seq2[work.ChainPart, error] {
	return func(yield func(work.ChainPart, error) bool) { yield(work.ChainPart{}, io.ErrUnexpectedEOF) }
}

func TestAFeedThatCannotReadTheChainAtFirstLosesNothing(t *testing.T) {
	l := upTo(6).chained(t, signer)
	var out strings.Builder
	f := follower{exporter: newExporter(&out, chainless{l}, Filter{After: 4}, Keys{})}
	if err := f.poll(t.Context(), l); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("the first poll gave %v", err)
	}
	f.log = l
	if err := errors.Join(f.poll(t.Context(), l), f.writeTrailer(f.finish())); err != nil {
		t.Fatal(err)
	}
	expect(t, "the feed", verdict(out.String(), Trusted{Checkpoint: l.checkpoint(t, signer)}), "nothing in records 5 to 6 was changed")
}
