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

const (
	previewTimeout    = 15 * time.Second
	maxPreviewText    = 200_000
	maxDiffLines      = 2000
	maxPreviewDetails = 300 // the length of a failure, a pin's text or what a postcheck shows
)

// preview makes the read-only call that a call's rule asks for, and returns nil if it asks for none. An error
// is reported in the result's Failure.
func (s *Service) preview(ctx context.Context, call approval.Call, salt string, secrets mask.Mask, timeout time.Duration) *approval.Preview {
	if s.cfg.Policy.Previewer(call) == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, reading, err := s.readState(ctx, call)
	return s.showState(call, salt, secrets, result, reading, err)
}

// readState makes a call's preview, and returns its result unmasked. That is nil if the rule has no preview.
func (s *Service) readState(ctx context.Context, call approval.Call) (result any, _ policy.Reading, _ error) {
	previewer := s.cfg.Policy.Previewer(call)
	if previewer == nil {
		return nil, policy.Reading{}, nil
	}
	result, err := s.read(ctx, &previewer.Derived, call)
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
	return approval.Digest(salt, touched(state.From, state.To))
}

// showState masks what readState gave for a call, which is slow for a large result.
func (s *Service) showState(call approval.Call, salt string, secrets mask.Mask, result any, reading policy.Reading, err error) *approval.Preview {
	p := &approval.Preview{Pinned: s.cfg.Policy.Previewer(call).Pins()}
	if err == nil {
		secrets = secrets.Learn(result).Around(call.Args, result)
		err = errors.Join(reading.DiffErr, reading.TextErr, reading.PinErr)
		if reading.HasDiff && reading.DiffErr == nil {
			lines := secrets.DiffOfCall(call.Args, reading.Label, reading.From, reading.To)
			kept := min(len(lines), maxDiffLines)
			p.HasDiff = true
			p.Diff = lines[:kept]
			p.Omitted = len(lines) - kept
			if reading.ChecksFrom {
				p.From = digestOfState(salt, reading)
			}
		}
		p.Text = secrets.Text(reading.Text)
		if cut := plaintext.Clip(p.Text, maxPreviewText); cut != p.Text {
			p.Omitted += 1 + strings.Count(p.Text[len(cut)-len("…"):], "\n")
			p.Text = cut
		}
		if p.Pinned && reading.PinErr == nil {
			p.Pin = approval.Digest(salt, reading.Pin)
			p.PinText = plaintext.Clip(jsonval.Compact(secrets.Value(reading.Pin)), maxPreviewDetails)
		}
	}
	if err != nil {
		p.Failure = plaintext.Clip(secrets.Learn(err.Error()).Around(call.Args).Text(err.Error()), maxPreviewDetails)
	}
	// Only a preview that will be checked again needs a Subject. That comes from its longest text, which is the last.
	if p.Pin != "" || p.From != "" {
		texts := s.previewTexts(call)
		p.Subject = subjectOf(texts[len(texts)-1])
	}
	return p
}

// touched returns the part of the state from that a diff shows. At each level, it keeps only the keys that to also has.
func touched(from, to any) any {
	before, wasObject := from.(approval.Args)
	after, isObject := to.(approval.Args)
	if wasObject && isObject {
		part := approval.Args{}
		for key, value := range before {
			if _, kept := after[key]; kept {
				part[key] = touched(value, after[key])
			}
		}
		return part
	}
	items, wasList := from.([]any)
	if wanted, isList := to.([]any); wasList && isList {
		items = slices.Clone(items)
		for i := range min(len(items), len(wanted)) {
			items[i] = touched(items[i], wanted[i])
		}
		return items
	}
	return from
}

// read makes the call of a preview or a postcheck, which policy must class as read-only. It returns what CEL sees as
// result. That is nil, with no error, if the tool's error matches the rule's absent pattern, which means that the
// thing to read does not exist.
func (s *Service) read(ctx context.Context, derived *policy.Derived, call approval.Call) (any, error) {
	read, err := derived.Call(call)
	if err != nil {
		return nil, err
	}
	read.Server = s.cfg.Reader.ServerOf(ctx, read)
	if read.Origin == approval.FromGateway && (read.Server == "" || read.Server != call.Server && !s.callerMayUse(ctx, read)) {
		return nil, fmt.Errorf("%s is on no server that this caller may use", read.Tool)
	}
	if ruling := s.cfg.Policy.Judge(read); ruling.Class != approval.ReadOnly {
		return nil, fmt.Errorf("the %s's call to %s is %s", derived.Key(), read.Tool, ruling.Class)
	}
	ctx, cancel := context.WithTimeout(ctx, previewTimeout)
	defer cancel()
	result, err := s.cfg.Reader.Read(ctx, read)
	answered := ctx.Err() == nil && !errors.Is(err, approval.ErrOutcomeUnknown) && !errors.Is(err, approval.ErrNotStarted)
	if err != nil && answered && derived.Absent(err) {
		return nil, nil
	}
	return result, err
}

// readsAsAsker reports whether the call of a preview or a postcheck is made with the account of whoever asked.
func (s *Service) readsAsAsker(ctx context.Context, derived *policy.Derived, call approval.Call) bool {
	read, _ := derived.Call(call) // which has its tool even if its arguments fail
	return s.cfg.Reader.RunsAsPerson(s.cfg.Reader.ServerOf(ctx, read))
}

// callerMayUse reports whether a caller may use the server of a preview, a postcheck or an Undo. For a person's own
// agent, that goes by their groups.
func (s *Service) callerMayUse(ctx context.Context, read approval.Call) bool {
	if !strings.HasPrefix(read.Caller, policy.Personal) {
		return s.cfg.Policy.CallerMay(read)
	}
	who, err := s.find(ctx, offlineAfter(quickLookups), approval.Person{SlackID: read.RequesterID})
	return err == nil && s.cfg.Policy.PersonalCaller(who.Roles).MayUse(read.Server)
}
