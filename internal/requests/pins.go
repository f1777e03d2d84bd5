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

// A card's preview shows a state of the world. This file keeps a call from running once that state has changed. It
// compares digests: that of the pinned value if the rule has a pin, and otherwise that of the diff's "from" side. A
// request's Preview keeps them as Pin and From. Each is made with the request's Salt, so a new one must be too.
//
// The comparison is made just before a call runs. It is also made for a pending card when another call has touched
// the same thing, so that nobody spends time on a card that is out of date.

// whyPinFails says why a request's pinned value no longer holds, or is "" if it does.
func (s *Service) whyPinFails(ctx context.Context, plan approval.Plan, r *approval.Request) (string, error) {
	shown := r.Preview
	cardPins := shown != nil && shown.Pinned
	policyPins := s.cfg.Policy.Previewer(r.Call).Pins() // false if the rule has no preview
	switch {
	case !cardPins && policyPins:
		return "Policy now pins the state that this call depends on, which its card did not show.", nil
	case !cardPins:
		return "", nil
	case shown.Pin == "":
		return "Its pinned state could not be read when the card was made: " + shown.Failure, nil
	case !policyPins:
		return "Its pinned state cannot be read, as policy no longer pins it.", nil
	}
	result, state, readErr := s.readState(ctx, r.Call)
	if readErr == nil && state.PinErr == nil && approval.Digest(r.Salt, state.Pin) == shown.Pin {
		return "", nil
	}
	// The pin does not hold. The rest only words the reason, which must be masked.
	secrets, err := s.knownSecrets(ctx, plan)
	if err != nil {
		return "", err
	}
	current := s.maskedPreview(r.Call, r.Salt, secrets.With(r.Mask), result, state, readErr)
	if current.Pin == "" {
		return "Its pinned state cannot be read: " + current.Failure, nil
	}
	return s.pinChangedReason(r, current), nil
}

// whyDiffIsOutdated says why the state that a card's diffs start from no longer holds. It is "" if that state holds
// or cannot be read. It checks every approved step of the card, but only until one has succeeded, since the steps
// themselves then change things.
func (s *Service) whyDiffIsOutdated(ctx context.Context, plan approval.Plan, r *approval.Request) string {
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
			current := digestOfState(step.Salt, state)
			// ChecksFrom is false if the rule now has a pin of its own, or turns the comparison off with "pin: false".
			if state.ChecksFrom && current != "" && current != step.Preview.From {
				reasons[i] = diffChangedReason(step)
			}
		})
	}
	previews.Wait()
	return cmp.Or(reasons...)
}

func (s *Service) pinChangedReason(r *approval.Request, current *approval.Preview) string {
	name := s.cfg.Policy.Previewer(r.Call).PinName()
	return fmt.Sprintf("Things changed since the card was made: the pinned value %s was %s and is now %s.",
		name, r.Preview.PinText, current.PinText)
}

func diffChangedReason(r *approval.Request) string {
	return fmt.Sprintf("Things changed since the card was made: what step %d (%s) would replace is no longer what the card showed.",
		r.IndexInPlan()+1, r.Call.Tool)
}

// previewTexts is textsIn for the arguments of a call's preview. Those strings name what the preview reads, such as
// a namespace and a deployment. It is nil if the call has no preview.
func (s *Service) previewTexts(call approval.Call) []string {
	previewer := s.cfg.Policy.Previewer(call)
	if previewer == nil {
		return nil
	}
	read, _ := previewer.Call(call) // it has no arguments if they cannot be worked out
	return textsIn(read.Args)
}

// textsIn lists the top-level string arguments of up to 1 KiB, shortest first. The list always begins with "",
// so that a preview with no such argument still has a longest text. For example,
// {"name": "checkout", "namespace": "prod", "replicas": 3} gives "", "prod" and "checkout".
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

// subjectOf returns the Subject of a preview whose longest string argument is text. The store indexes pending
// requests by Subject, so those that read one thing can be found without reading them all.
func subjectOf(text string) string { return approval.Digest("subject", text)[:16] }

// schedulePreviewsAfter schedules a new preview for the pending cards that a finished call may have outdated. A card
// counts if each string argument of its preview is also an argument of that call, or of that call's preview. So scaling
// "checkout" in "prod" affects a card that previews "checkout" in "prod", and not one that previews it in "staging".
// A card that this misses is still checked just before it runs.
func (s *Service) schedulePreviewsAfter(ctx context.Context, ran *approval.Request) error {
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
		inSamePlan := slices.Contains(ran.PlanIDs(), r.ID)
		if r.State != approval.Pending || inSamePlan {
			continue
		}
		readsSomethingElse := slices.ContainsFunc(s.previewTexts(r.Call), unnamed)
		if readsSomethingElse {
			continue
		}
		r.PreviewDue = true // makes its timer fire at once, and that calls previewAgain
		commit := &work.Commit{Label: work.LabelTimer, Requests: approval.Plan{r}}
		err = s.cfg.Store.Commit(ctx, commit)
		if err != nil && !errors.Is(err, work.ErrStale) { // a request that changed meanwhile is skipped
			return err
		}
	}
	return nil
}

// previewAgain makes r's preview again, and lapses the steps of its card that have not started if the state has changed.
// It checks only a plan's first card, since the steps before a later card may change things on purpose.
func (s *Service) previewAgain(ctx context.Context, c Change, plan approval.Plan, r *approval.Request) error {
	r.PreviewDue = false
	c.save(r)
	shown := r.Preview
	if shown == nil || r.Card() != plan[0].Card() {
		return nil
	}
	secrets, err := s.knownSecrets(ctx, plan)
	if err != nil {
		return err
	}
	current := s.preview(ctx, r.Call, r.Salt, secrets.With(r.Mask), previewTimeout)
	var reason string
	switch { // a digest is "" if it could not be read, which does not count as a change here
	case current == nil: // policy no longer has a preview for it
	case current.Pin != "" && shown.Pin != "" && current.Pin != shown.Pin:
		reason = s.pinChangedReason(r, current)
	case current.From != "" && shown.From != "" && current.From != shown.From:
		reason = diffChangedReason(r)
	}
	if reason != "" {
		c.Lapse(plan.OnCard(r.Card()), reason)
		c.requireUnchanged(plan)
	}
	return nil
}
