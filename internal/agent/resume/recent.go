package resume

import (
	"iter"

	"google.golang.org/adk/v2/session"
	"google.golang.org/genai"
)

// recent is a session without the events that no longer fit the model's context. ADK
// goes through every event that it is given at each step, so those would only cost time.
type recent struct {
	session.Session
	from int
}

func (s recent) Events() session.Events {
	all := s.Session.Events()
	return laterEvents{all, min(s.from, all.Len())}
}

type laterEvents struct {
	all  session.Events
	from int
}

func (e laterEvents) Len() int                { return e.all.Len() - e.from }
func (e laterEvents) At(i int) *session.Event { return e.all.At(e.from + i) }

func (e laterEvents) All() iter.Seq[*session.Event] {
	return func(yield func(*session.Event) bool) {
		for i := range e.Len() {
			if !yield(e.At(i)) {
				return
			}
		}
	}
}

// outgrow makes later runs skip the events before first, the oldest message that still fits the model's
// context. It finds that message by its text, and does nothing if there is no match.
func (w *worker) outgrow(first *genai.Content) {
	events := w.session.Events()
	for i := w.conv.SkippedEvents; i < events.Len(); i++ {
		if own := parts(events.At(i)); events.At(i).Author == "user" && len(own) > 0 && own[0].Text != "" && own[0].Text == first.Parts[0].Text {
			w.conv.SkippedEvents = i
			return
		}
	}
}

// firstEvent is the index of the first event that the model is given.
func (w *worker) firstEvent() int {
	if turn := w.conv.Turn; turn == nil || !turn.WithoutHistory {
		return w.conv.SkippedEvents
	}
	events := w.session.Events()
	for i := events.Len() - 1; i > w.conv.SkippedEvents; i-- {
		if own := parts(events.At(i)); events.At(i).Author == "user" && len(own) > 0 && own[0].Text != "" {
			return i
		}
	}
	return w.conv.SkippedEvents
}
