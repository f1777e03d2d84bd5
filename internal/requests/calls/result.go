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

// Limits on what is kept of a tool's answer.
const (
	MaxResultBytes = 256 << 10
	MaxErrorLength = 16 << 10
	maxResultDepth = 100
)

// OwnWords marks an error as mastbot's own account of a call. It quotes nothing that the tool said.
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
	e := approval.Ending{State: approval.Failed, Reason: plaintext.Clip(reason, MaxErrorLength)}
	e.ToolGaveReason = !errors.As(err, new(OwnWords))
	var timeout interface{ Timeout() bool }
	switch {
	case errors.Is(err, approval.ErrNotStarted):
		e.State = approval.Lapsed
	case panicked, errors.Is(err, approval.ErrOutcomeUnknown), errors.Is(err, context.Canceled),
		errors.As(err, &timeout) && timeout.Timeout():
		e.State = approval.Unknown
	}
	return e
}

// Bound returns a result in JSON's types, cut to the limits on size and depth. A result that was cut says so
// under the key "truncated". The cut keeps the structure, so that masking can still find secrets by their
// keys. changed reports whether anything was cut, or a number too large for a float64 to hold became a string.
func Bound(result map[string]any) (_ approval.Args, changed bool, _ error) {
	shallow, cut := limitDepth(result, maxResultDepth)
	text, err := jsonval.Encode(shallow)
	if err != nil {
		return nil, false, err
	}
	decoded, quoted, err := jsonval.Decode([]byte(text))
	if err != nil {
		return nil, false, err
	}
	plain, _ := decoded.(approval.Args)
	if plain == nil {
		plain = approval.Args{}
	}
	// A tool's own types show their depth only once they are JSON.
	if shallow, deep := limitDepth(plain, maxResultDepth); deep || cut {
		plain, _ = shallow.(approval.Args)
		cut = true
		plain["truncated"] = fmt.Sprintf("The result was cut below %d levels.", maxResultDepth)
	}
	if len(text) <= MaxResultBytes {
		return plain, cut || quoted, nil
	}
	budget := MaxResultBytes - 1024 // leaves room for the note under "truncated"
	plain, _ = trim(plain, &budget).(approval.Args)
	if said, _ := plain["truncated"].(string); !strings.HasSuffix(said, "cut to 256 KiB.") { // an earlier cut's note gives the original size
		plain["truncated"] = fmt.Sprintf("The result was %d bytes and was cut to 256 KiB.", len(text))
	}
	return plain, true, nil
}

// limitDepth returns a copy of value without what is nested deeper than levels, and whether there was any.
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

// trim returns as much of value as fits in about budget bytes of JSON, and subtracts what it used.
func trim(value any, budget *int) any {
	switch v := value.(type) {
	case string:
		for size := len(jsonval.Compact(v)); size > *budget && v != ""; size = len(jsonval.Compact(v)) {
			v = strings.ToValidUTF8(v[:len(v)*max(*budget, 0)/(size+1)], "")
		}
		value = v
	case []any:
		kept := []any{}
		for *budget -= 2; len(kept) < len(v) && *budget > 0; *budget-- {
			kept = append(kept, trim(v[len(kept)], budget))
		}
		return kept
	case approval.Args:
		kept := approval.Args{}
		*budget -= 2
		// Small members first: they tend to say what the large ones are.
		sizes := map[string]int{}
		for key, child := range v {
			sizes[key] = len(jsonval.Compact(child))
		}
		for _, key := range slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(v))), func(a, b string) int { return sizes[a] - sizes[b] }) {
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
