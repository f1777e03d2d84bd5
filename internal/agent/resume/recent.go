package resume

import (
	"iter"

	"google.golang.org/adk/v2/session"
	"google.golang.org/genai"
)

// recent is a session without the events that no longer fit the model's context. Those would only cost time, since ADK
// goes through all the events for each request to the model.
type recent struct {
	session.Session
	from int // the index of the first event that is kept
}

func (s recent) Events() session.Events {
	all := s.Session.Events()
	return laterEvents{all, min(s.from, all.Len())}
}

// laterEvents is a session's events from some index on.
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

// skipEventsBefore makes later runs skip the events before first, the oldest message that still fits the model's
// context. It finds that message by its text, and does nothing if there is no match. first must have at least one part.
func (w *worker) skipEventsBefore(first *genai.Content) {
	events := w.session.Events()
	for i := w.conv.SkippedEvents; i < events.Len(); i++ {
		if text := messageText(events.At(i)); text != "" && text == first.Parts[0].Text {
			w.conv.SkippedEvents = i
			return
		}
	}
}

// messageText returns the text of an event that is a message to the agent, and so begins a turn. For any other event
// it returns "".
func messageText(event *session.Event) string {
	all := parts(event)
	if event.Author != "user" || len(all) == 0 {
		return ""
	}
	return all[0].Text
}

// firstEvent is the index of the first event that the model is given. If the model's provider keeps refusing the
// conversation, a turn is tried without its history. The first event is then the turn's own message, which is the latest.
func (w *worker) firstEvent() int {
	if turn := w.conv.Turn; turn == nil || !turn.WithoutHistory {
		return w.conv.SkippedEvents
	}
	events := w.session.Events()
	for i := events.Len() - 1; i > w.conv.SkippedEvents; i-- {
		if messageText(events.At(i)) != "" {
			return i
		}
	}
	return w.conv.SkippedEvents
}
