package requests

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// A card shows a state of the world. This file keeps a call from running once that state has changed.

// pinMoved says why a request's pinned value no longer holds, or is "" if it does.
func (s *Service) pinMoved(ctx context.Context, plan approval.Plan, r *approval.Request) (string, error) {
	then := r.Preview
	switch pinned := then != nil && then.Pinned; {
	case !pinned && s.cfg.Policy.Previewer(r.Call).Pins():
		return "Policy now pins the state that this call depends on, which its card did not show.", nil
	case !pinned:
		return "", nil
	case then.Pin == "":
		return "Its pinned state could not be read when the card was made: " + then.Failure, nil
	}
	if !s.cfg.Policy.Previewer(r.Call).Pins() {
		return "Its pinned state cannot be read, as policy no longer pins it.", nil
	}
	result, state, readErr := s.readState(ctx, r.Call)
	if readErr == nil && state.PinErr == nil && approval.Digest(r.Salt, state.Pin) == then.Pin {
		return "", nil
	}
	secrets, err := s.knownSecrets(ctx, plan)
	if err != nil {
		return "", err
	}
	now := s.showState(r.Call, r.Salt, secrets.With(r.Mask), result, state, readErr)
	if now.Pin == "" {
		return "Its pinned state cannot be read: " + now.Failure, nil
	}
	return s.pinChanged(r, now), nil
}

// previewMoved says why the state that a card's diffs start from no longer holds. It is "" if that state holds
// or cannot be read. It checks every step of the card, but only until one has succeeded, since the steps
// themselves then change things.
func (s *Service) previewMoved(ctx context.Context, plan approval.Plan, r *approval.Request) string {
	steps := plan.OnCard(r.Card())
	if len(steps.In(approval.Succeeded)) > 0 {
		return ""
	}
	reasons := make([]string, len(steps))
	var previews sync.WaitGroup
	for i, step := range steps {
		if step.State != approval.Approved || step.Preview == nil || step.Preview.From == "" {
			continue
		}
		previews.Go(func() {
			_, state, _ := s.readState(ctx, step.Call) // after an error, state has no diff
			if now := digestOfState(step.Salt, state); state.ChecksFrom && now != "" && now != step.Preview.From {
				reasons[i] = diffChanged(step)
			}
		})
	}
	previews.Wait()
	return cmp.Or(reasons...)
}

func (s *Service) pinChanged(r *approval.Request, now *approval.Preview) string {
	name := s.cfg.Policy.Previewer(r.Call).PinName()
	return fmt.Sprintf("Things changed since the card was made: the pinned value %s was %s and is now %s.", name, r.Preview.PinText, now.PinText)
}

func diffChanged(r *approval.Request) string {
	return fmt.Sprintf("Things changed since the card was made: what step %d (%s) would replace is no longer what the card showed.", r.Position()+1, r.Call.Tool)
}

// previewTexts lists the texts among the arguments of a call's preview. They name what the preview reads.
func (s *Service) previewTexts(call approval.Call) []string {
	previewer := s.cfg.Policy.Previewer(call)
	if previewer == nil {
		return nil
	}
	read, _ := previewer.Call(call) // it has no arguments if they cannot be worked out
	return textsIn(read.Args)
}

// textsIn lists the top-level string arguments of up to 1 KiB, shortest first. The list always begins with "",
// so that a preview with no such argument still has a longest text.
func textsIn(args approval.Args) []string {
	const longestName = 1024
	texts := []string{""}
	for _, value := range args {
		if text, isText := value.(string); isText && len(text) <= longestName {
			texts = append(texts, text)
		}
	}
	slices.SortFunc(texts, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	return texts
}

// subjectOf is the Subject of a preview whose longest text is this one.
func subjectOf(text string) string { return approval.Digest("subject", text)[:16] }

// reviewCardsAfter schedules a new preview for the pending cards that a finished call may have outdated. A card
// counts if each text among its preview's arguments is also an argument of that call, or of that call's preview. A
// card that this misses is still checked just before it runs.
func (s *Service) reviewCardsAfter(ctx context.Context, ran *approval.Request) error {
	if !s.cfg.Policy.HasPreviews() {
		return nil
	}
	named := slices.Concat(textsIn(ran.Call.Args), s.previewTexts(ran.Call))
	var subjects []string
	for _, text := range named {
		subjects = append(subjects, subjectOf(text))
	}
	unnamed := func(text string) bool { return !slices.Contains(named, text) }
	for r, err := range s.cfg.Store.Previewing(ctx, subjects) {
		if err != nil {
			return err
		}
		if r.State != approval.Pending || slices.Contains(ran.PlanIDs(), r.ID) || slices.ContainsFunc(s.previewTexts(r.Call), unnamed) {
			continue
		}
		r.PreviewDue = true
		commit := &work.Commit{Label: work.LabelTimer, Requests: approval.Plan{r}}
		if err := s.cfg.Store.Commit(ctx, commit); err != nil && !errors.Is(err, work.ErrStale) {
			return err
		}
	}
	return nil
}

// previewAgain lapses the pending steps of a card if one's preview now gives another value.
// It leaves alone a card that follows steps of its own plan, since those may change things on purpose.
func (s *Service) previewAgain(ctx context.Context, c Change, plan approval.Plan, r *approval.Request) {
	r.PreviewDue = false
	c.save(r)
	then := r.Preview
	if then == nil || r.Card() != plan[0].Card() {
		return
	}
	var reason string
	switch now := s.preview(ctx, r.Call, r.Salt, s.cfg.Mask.With(r.Mask), previewTimeout); {
	case now == nil: // policy no longer has a preview for it
	case now.Pin != "" && then.Pin != "" && now.Pin != then.Pin:
		reason = s.pinChanged(r, now)
	case now.From != "" && then.From != "" && now.From != then.From:
		reason = diffChanged(r)
	}
	if reason != "" {
		c.Lapse(plan.OnCard(r.Card()), reason)
		c.requireUnchanged(plan)
	}
}
