package calls

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file turns what a tool returned into the ending that is stored, and cuts a result that is too large or too deep.
// approval.Args is an alias of map[string]any, and here it stands for any JSON object.

// Limits on what is kept of a tool's answer.
const (
	MaxResultBytes = 256 << 10
	MaxErrorLength = 16 << 10
	maxResultDepth = 100
)

// OwnWords wraps an error that mastbot wrote about a call, such as a timeout, and that quotes nothing from the tool.
// Any other error counts as the tool's output, which may be private to whoever asked.
type OwnWords struct{ Err error }

func (e OwnWords) Error() string { return e.Err.Error() }
func (e OwnWords) Unwrap() error { return e.Err }

// Outcome turns what a tool returned into an Ending. An error that wraps approval.ErrNotStarted lapses the
// call. A timeout, a cancellation, a panic or approval.ErrOutcomeUnknown makes it unknown. Any other error
// makes it failed.
func Outcome(result map[string]any, err error) approval.Ending {
	if err == nil {
		bounded, _, err := Bound(result)
		if err != nil {
			bounded = approval.Args{"unreadable": "The result was left out, as it is not JSON: " + err.Error()}
		}
		return approval.Ending{State: approval.Succeeded, Result: bounded}
	}
	// ADK's function tools turn their panic into an error that ends in the stack.
	reason, _, panicked := strings.Cut(err.Error(), "\nstack: goroutine ")
	e := approval.Ending{State: approval.Failed, Reason: ClipError(reason)}
	e.ToolGaveReason = !errors.As(err, new(OwnWords))
	switch {
	case errors.Is(err, approval.ErrNotStarted):
		e.State = approval.Lapsed
	case panicked, errors.Is(err, approval.ErrOutcomeUnknown), errors.Is(err, context.Canceled), isTimeout(err):
		e.State = approval.Unknown
	}
	return e
}

// ClipError cuts the text of an error to at most MaxErrorLength characters. If it cuts, it ends in an ellipsis.
func ClipError(text string) string {
	clipped := plaintext.Clip(text, MaxErrorLength)
	if clipped == text {
		return text
	}
	return withoutLooseEnd(strings.TrimSuffix(clipped, "…")) + "…"
}

// withoutLooseEnd takes the last line off a text that has been cut. That line may end in the start of a secret, which
// masking would not recognise. If the line is over 1 KiB, only its last word goes. A word that long stays, so that a text
// without breaks is not lost whole.
func withoutLooseEnd(text string) string {
	const mostDropped = 1024
	for _, breaks := range []string{"\n", " \t\r\""} {
		start := strings.LastIndexAny(text, breaks) + 1
		if len(text)-start <= mostDropped {
			return text[:start]
		}
	}
	return text
}

func isTimeout(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}

// Bound returns a result in JSON's types, cut to the limits on size and depth. A result that was cut says so
// under the key "truncated". The cut keeps the structure, so that masking can still find secrets by their
// keys. changed reports whether anything was cut, or a number too large for a float64 to hold became a string.
func Bound(result map[string]any) (_ approval.Args, changed bool, _ error) {
	// A round trip through JSON turns the tool's own Go types into plain maps, lists, strings and numbers.
	shallow, cutBeforeJSON := limitDepth(result, maxResultDepth)
	text, err := jsonval.Encode(shallow)
	if err != nil {
		return nil, false, err
	}
	decoded, quotedNumber, err := jsonval.Decode([]byte(text))
	if err != nil {
		return nil, false, err
	}
	plain, _ := decoded.(approval.Args)
	if plain == nil {
		plain = approval.Args{}
	}
	// A tool's own types show their depth only once they are JSON, so the depth is limited again.
	shallow, cutAfterJSON := limitDepth(plain, maxResultDepth)
	tooDeep := cutBeforeJSON || cutAfterJSON
	if tooDeep {
		plain, _ = shallow.(approval.Args)
		plain["truncated"] = fmt.Sprintf("The result was cut below %d levels.", maxResultDepth)
	}
	if len(text) <= MaxResultBytes {
		return plain, tooDeep || quotedNumber, nil
	}
	budget := MaxResultBytes - 1024 // leaves room for the note under "truncated"
	plain, _ = trim(plain, &budget).(approval.Args)
	// A result that was cut before keeps the note from then, which gives its original size.
	earlierNote, _ := plain["truncated"].(string)
	if !strings.HasSuffix(earlierNote, "cut to 256 KiB.") {
		plain["truncated"] = CutNote(len(text), MaxResultBytes)
	}
	return plain, true, nil
}

// CutNote is the sentence that goes under "truncated" in a result of size bytes, of which kept are left. It names no more
// than MaxResultBytes, since [Bound] cuts a result to that before an agent sees it.
func CutNote(size, kept int) string {
	keptKiB := (min(kept, MaxResultBytes) + 1023) / 1024 // rounded up
	return fmt.Sprintf("The result was %d bytes and was cut to %d KiB.", size, keptKiB)
}

// limitDepth returns a copy of value in which "…" replaces each list or object that is nested deeper than levels.
// cut reports whether it replaced any.
func limitDepth(value any, levels int) (_ any, cut bool) {
	limit := func(child any) any {
		child, childCut := limitDepth(child, levels-1)
		cut = cut || childCut
		return child
	}
	switch v := value.(type) {
	case []any:
		if levels == 0 {
			return "…", true
		}
		list := slices.Clone(v)
		for i := range list {
			list[i] = limit(list[i])
		}
		return list, cut
	case approval.Args:
		if levels == 0 {
			return "…", true
		}
		object := maps.Clone(v)
		for key := range object {
			object[key] = limit(object[key])
		}
		return object, cut
	}
	return value, false
}

// trim returns as much of value as fits in about budget bytes of JSON, and subtracts what it used from budget.
// A string or a list loses its end, and an object loses its largest members.
func trim(value any, budget *int) any {
	switch v := value.(type) {
	case string:
		// Escapes make a string longer as JSON, so it is shortened in proportion until it fits.
		size := len(jsonval.Compact(v))
		for size > *budget && v != "" {
			keep := len(v) * max(*budget, 0) / (size + 1)
			v = withoutLooseEnd(strings.ToValidUTF8(v[:keep], "")) // ToValidUTF8 drops a character that was cut in two
			size = len(jsonval.Compact(v))
		}
		value = v
	case []any:
		kept := []any{}
		*budget -= 2 // the brackets
		for _, item := range v {
			if *budget <= 0 {
				break
			}
			kept = append(kept, trim(item, budget))
			*budget-- // a comma
		}
		return kept
	case approval.Args:
		kept := approval.Args{}
		*budget -= 2 // the braces
		// Small members first: they tend to say what the large ones are.
		sizes := map[string]int{}
		for key, child := range v {
			sizes[key] = len(jsonval.Compact(child))
		}
		keys := slices.Sorted(maps.Keys(v))
		slices.SortStableFunc(keys, func(a, b string) int { return sizes[a] - sizes[b] })
		for _, key := range keys {
			*budget -= len(key) + 4 // two quotes, a colon and a comma
			if *budget > 0 {
				kept[key] = trim(v[key], budget)
			}
		}
		return kept
	}
	*budget -= len(jsonval.Compact(value))
	return value
}
