package requests

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/policy"
)

// This file makes the preview that a card shows. readState makes the read-only call, and has the rule's expressions
// pick a diff, a text and a pin out of its result. maskedPreview turns that into what is stored. Postchecks make
// their read-only calls here too, through readDerived.

const (
	previewTimeout    = 15 * time.Second
	maxPreviewText    = 200_000 // in characters
	maxDiffLines      = 2000
	maxPreviewDetails = 300 // the length of a failure, a pin's text or what a postcheck shows
)

// preview makes the read-only call that a call's rule asks for, and returns nil if it asks for none. An error is
// reported in the result's Failure. salt must be the request's own.
func (s *Service) preview(
	ctx context.Context, call approval.Call, salt string, secrets mask.Mask, timeout time.Duration,
) *approval.Preview {
	if s.cfg.Policy.Previewer(call) == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, reading, err := s.readState(ctx, call)
	return s.maskedPreview(call, salt, secrets, result, reading, err)
}

// readState makes the read-only call of a call's preview. It returns the tool's result, and what the rule's expressions
// make of that. Neither is masked. Both are zero if the rule has no preview.
func (s *Service) readState(ctx context.Context, call approval.Call) (result any, _ policy.Reading, _ error) {
	previewer := s.cfg.Policy.Previewer(call)
	if previewer == nil {
		return nil, policy.Reading{}, nil
	}
	result, err := s.readDerived(ctx, &previewer.Derived, call)
	if err != nil {
		return nil, policy.Reading{}, err
	}
	return result, previewer.Read(call, result), nil
}

// digestOfState is the digest of the part of a state that a call changes. It is "" if the reading has no diff.
func digestOfState(salt string, state policy.Reading) string {
	if !state.HasDiff || state.DiffErr != nil {
		return ""
	}
	return approval.Digest(salt, touchedPart(state.From, state.To))
}

// maskedPreview builds a call's Preview from the three results of readState. It masks and clips what people will read,
// which is slow for a large result. It also adds the digests by which the state is compared later.
func (s *Service) maskedPreview(
	call approval.Call, salt string, secrets mask.Mask, result any, reading policy.Reading, err error,
) *approval.Preview {
	p := &approval.Preview{Pinned: s.cfg.Policy.Previewer(call).Pins()}
	if err == nil {
		secrets = secrets.Learn(result).WithSecretsOf(call.Args, result)
		// One part may fail while the others are still shown.
		err = errors.Join(reading.DiffErr, reading.TextErr, reading.PinErr)
		if reading.HasDiff && reading.DiffErr == nil {
			lines := secrets.DiffOfCall(call.Args, reading.Label, reading.From, reading.To)
			kept := min(len(lines), maxDiffLines)
			p.HasDiff = true
			p.Diff = lines[:kept]
			p.Omitted = len(lines) - kept
			if reading.ChecksFrom { // There is no pin, so the state that the diff starts from must stay the same instead.
				p.From = digestOfState(salt, reading)
			}
		}
		p.Text = secrets.Text(reading.Text)
		if cut := plaintext.Clip(p.Text, maxPreviewText); cut != p.Text {
			dropped := p.Text[len(cut)-len("…"):] // Clip ends what it keeps with an ellipsis
			p.Omitted += 1 + strings.Count(dropped, "\n")
			p.Text = cut
		}
		if p.Pinned && reading.PinErr == nil {
			p.Pin = approval.Digest(salt, reading.Pin)
			p.PinText = plaintext.Clip(jsonval.Compact(secrets.Value(reading.Pin)), maxPreviewDetails)
		}
	}
	if err != nil {
		failure := secrets.Learn(err.Error()).WithSecretsOf(call.Args).Text(err.Error())
		p.Failure = plaintext.Clip(failure, maxPreviewDetails)
	}
	// Only a preview that will be compared again needs a Subject. That comes from the preview's longest string
	// argument, which previewTexts puts last.
	if p.Pin != "" || p.From != "" {
		texts := s.previewTexts(call) // never empty, since it begins with ""
		p.Subject = subjectOf(texts[len(texts)-1])
	}
	return p
}

// touchedPart returns the part of the state from that a change to the state to would replace. At each level, it keeps
// only the keys that to also has. So from {"replicas": 3, "age": "2d"} and to {"replicas": 12} give {"replicas": 3}.
// Lists are matched by position, and keep all their items.
func touchedPart(from, to any) any {
	before, wasObject := from.(approval.Args)
	after, isObject := to.(approval.Args)
	if wasObject && isObject {
		part := approval.Args{}
		for key, value := range before {
			if _, kept := after[key]; kept {
				part[key] = touchedPart(value, after[key])
			}
		}
		return part
	}
	items, wasList := from.([]any)
	if wanted, isList := to.([]any); wasList && isList {
		items = slices.Clone(items)
		for i := range min(len(items), len(wanted)) {
			items[i] = touchedPart(items[i], wanted[i])
		}
		return items
	}
	return from
}

// readDerived makes the call of a preview or a postcheck, which derived works out from call. Policy must class it as
// read-only. The result is what the rule's expressions know as "result". It is nil, with no error, if the tool's error
// matches the rule's absent pattern, which means that the thing to read does not exist.
func (s *Service) readDerived(ctx context.Context, derived *policy.Derived, call approval.Call) (any, error) {
	read, err := derived.Call(call)
	if err != nil {
		return nil, err
	}
	read.Server = s.cfg.Reader.ServerOf(ctx, read)
	if read.Origin == approval.FromGateway {
		// The caller's right to the server of the call itself has been checked already.
		mayRead := read.Server != "" && (read.Server == call.Server || s.callerMayUse(ctx, read))
		if !mayRead {
			return nil, fmt.Errorf("%s is on no server that this caller may use", read.Tool)
		}
	}
	if ruling := s.cfg.Policy.Judge(read); ruling.Class != approval.ReadOnly {
		return nil, fmt.Errorf("the %s's call to %s is %s", derived.Key(), read.Tool, ruling.Class)
	}
	ctx, cancel := context.WithTimeout(ctx, previewTimeout)
	defer cancel()
	result, err := s.cfg.Reader.Read(ctx, read)
	// Only the tool's own error can mean "absent". A timeout or a lost connection cannot, whatever its text.
	answered := ctx.Err() == nil && !errors.Is(err, approval.ErrOutcomeUnknown) && !errors.Is(err, approval.ErrNotStarted)
	if err != nil && answered && derived.Absent(err) {
		return nil, nil
	}
	return result, err
}

// readsAsAsker reports whether the call of a preview or a postcheck may be made with the account of whoever asked.
func (s *Service) readsAsAsker(ctx context.Context, derived *policy.Derived, call approval.Call) bool {
	read, _ := derived.Call(call) // it has its tool even if its arguments cannot be worked out
	return s.cfg.Reader.MayRunAsPerson(ctx, read)
}

// previewsAsAsker reports whether a call has a preview that reads with the account of whoever asked.
func (s *Service) previewsAsAsker(ctx context.Context, call approval.Call) bool {
	previewer := s.cfg.Policy.Previewer(call)
	return previewer != nil && s.readsAsAsker(ctx, &previewer.Derived, call)
}

// postchecksAsAsker reports whether a call has a postcheck that reads with the account of whoever asked.
func (s *Service) postchecksAsAsker(ctx context.Context, call approval.Call) bool {
	checker := s.cfg.Policy.Postchecker(call)
	return checker != nil && s.readsAsAsker(ctx, &checker.Derived, call)
}

// callerMayUse reports whether a caller may use the server of a preview, a postcheck or an Undo. For a person's own
// agent, that goes by their groups, or by the configuration alone if Slack is slow to answer.
func (s *Service) callerMayUse(ctx context.Context, read approval.Call) bool {
	if !strings.HasPrefix(read.Caller, policy.PersonalPrefix) {
		return s.cfg.Policy.CallerMay(read)
	}
	who, err := s.findPerson(ctx, offlineAfter(quickLookupTimeout), approval.Person{SlackID: read.RequesterID})
	return err == nil && s.cfg.Policy.PersonalCaller(who.Roles).MayUse(read.Server)
}
