package resume

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/policy"
)

const (
	maxDiffLines      = 2000
	maxPreviewDetails = 300
)

// preview makes the read-only call that a call's rule asks for, if any.
func (s *Service) preview(ctx context.Context, call approval.Call, salt string, mask approval.Mask, timeout time.Duration) *approval.Preview {
	probe := s.cfg.Policy.Probe(call)
	if probe == nil {
		return nil
	}
	p := &approval.Preview{Pinned: probe.Pins()}
	result, err := s.probe(ctx, probe, call, timeout)
	if err == nil {
		mask = mask.Learn(result)
		reading := probe.Read(call, result)
		if err = errors.Join(reading.DiffErr, reading.PinErr); reading.HasDiff && reading.DiffErr == nil {
			lines := mask.Diff(reading.Label, reading.From, reading.To, true)
			kept := min(len(lines), maxDiffLines)
			p.HasDiff, p.Diff, p.Omitted = true, lines[:kept], len(lines)-kept
		}
		if p.Pinned && reading.PinErr == nil {
			p.Pin, p.PinText = approval.Digest(salt, reading.Pin), approval.Clip(approval.JSON(mask.Value(reading.Pin)), maxPreviewDetails)
		}
	}
	if err != nil {
		p.Failure = approval.Clip(mask.Learn(err.Error()).Text(err.Error()), maxPreviewDetails)
	}
	return p
}

// probe returns what CEL sees as result.
func (s *Service) probe(ctx context.Context, probe *policy.Probe, call approval.Call, timeout time.Duration) (any, error) {
	read, err := probe.Call(call)
	if err != nil {
		return nil, err
	}
	if ruling := s.cfg.Policy.Judge(read); ruling.Class != approval.ReadOnly {
		return nil, fmt.Errorf("the preview's call to %s is %s", read.Tool, ruling.Class)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	t, err := s.findTool(ctx, read)
	if err != nil {
		return nil, err
	}
	output, err := runDetached(ctx, s.cfg.Agent, t, read.Args)
	if err != nil {
		if ctx.Err() == nil && !errors.Is(err, approval.ErrOutcomeUnknown) && !errors.Is(err, approval.ErrNotStarted) && probe.Absent(err) {
			return nil, nil
		}
		return nil, err
	}
	var result any = output
	if _, remote := t.(interface{ Server() string }); remote {
		result = output["output"]
	}
	text := approval.Text(result)
	if json.Unmarshal([]byte(text), &result) != nil {
		return text, nil
	}
	return result, nil
}

// pinMoved says why a request's pinned value no longer holds, or is "" if it does.
func (w *worker) pinMoved(ctx context.Context, r *approval.Request) string {
	then := r.Preview
	if then == nil || !then.Pinned {
		if w.cfg.Policy.Probe(r.Call).Pins() {
			return "Policy now pins the state that this call depends on, which its card did not show."
		}
		return ""
	}
	if then.Pin == "" {
		return "Its pinned state could not be read when the card was made: " + then.Failure
	}
	switch now := w.preview(ctx, r.Call, r.Salt, w.cfg.Mask.With(w.Mask).With(r.Mask), previewTimeout); {
	case now == nil || !now.Pinned:
		return "Its pinned state cannot be read, as policy no longer pins it."
	case now.Pin == "":
		return "Its pinned state cannot be read: " + now.Failure
	case now.Pin != then.Pin:
		return fmt.Sprintf("Things changed since the card was made: the pinned value was %s and is now %s.", then.PinText, now.PinText)
	}
	return ""
}
