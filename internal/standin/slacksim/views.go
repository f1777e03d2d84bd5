package slacksim

import (
	"fmt"
	"html"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// This file keeps the modals and Home tabs that the app shows, and works out what Slack sends when a form is submitted.
// Its methods of Sim run with the lock held. A call is turned down with refusal, or with Sim.violation if it is
// the app's own mistake.

const triggerLife = 3 * time.Second

// maxStackedModals is how many modals Slack lets one user have open, each on top of the last.
const maxStackedModals = 3

// trigger lets the app open one modal for a user, within triggerLife of that user's click.
type trigger struct {
	user   string
	issued time.Time
	spent  bool
}

// View is a modal or a Home tab.
type View struct {
	ID   string `json:"id"`
	Node Node   `json:"view"`
	// Errors are the app's complaints about the last submit, by block ID.
	Errors map[string]string `json:"errors,omitempty"`
	// Updated is set if it came by views.update. Slack then sends no value for an input that the user did not touch.
	Updated bool `json:"-"`
}

// Blocks is the view's content.
func (v *View) Blocks() Blocks { return v.Node.List("blocks") }

// Title is a modal's title.
func (v *View) Title() string { return v.Node.Child("title").Str("text") }

// String is the text that a reader sees, apart from what is in the inputs.
func (v *View) String() string { return v.Blocks().String() }

// Values returns what each input holds at first, by label. That is its text, the text of a menu's chosen option, or
// one line for each ticked checkbox.
func (v *View) Values() map[string]string {
	values := map[string]string{}
	for _, input := range v.Blocks().Find("input") {
		element := input.Child("element")
		values[input.Child("label").Str("text")] = element.Str("initial_value") + element.Child("initial_option").Child("text").Str("text")
		for _, ticked := range element.List("initial_options") {
			values[input.Child("label").Str("text")] += ticked.Child("text").Str("text") + "\n"
		}
	}
	return values
}

// ErrorOn returns the app's complaint about the input with a label.
func (v *View) ErrorOn(label string) string {
	for _, input := range v.Blocks().Find("input") {
		if input.Child("label").Str("text") == label {
			return v.Errors[input.Str("block_id")]
		}
	}
	return ""
}

// Rewrites are what Slack or a keyboard may do to the text in an input, even if the user did not edit it.
// Entities writes &, < and > as HTML entities.
type Rewrites struct{ Trim, CurlQuotes, CRLF, Entities bool }

func (r Rewrites) apply(text string) string {
	if r.Trim {
		text = strings.TrimSpace(text)
	}
	if r.CurlQuotes {
		text = strings.NewReplacer(`"`, "”", "'", "’").Replace(text)
	}
	if r.CRLF {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if r.Entities {
		text = strings.NewReplacer("&", html.EscapeString("&"), "<", html.EscapeString("<"), ">", html.EscapeString(">")).Replace(text)
	}
	return text
}

// State is the view.state.values that Slack would send, had the user filled in some inputs. It fails where Slack's own
// client would not let the user submit.
//
// typed maps an input's label to its text. For a menu, that is the text of an option. For checkboxes, it has one line
// for each box to tick, with the start of that box's text.
func (v *View) State(typed map[string]string, rewrites Rewrites) (Node, error) {
	values := v.Values()
	for label, text := range typed {
		if _, exists := values[label]; !exists {
			return nil, fmt.Errorf("the form has no input labelled %q", label)
		}
		values[label] = text
	}
	state := Node{}
	for _, input := range v.Blocks().Find("input") {
		label, element := input.Child("label").Str("text"), input.Child("element")
		text, answer := values[label], Node{"type": element.Str("type")}
		chosen := slices.IndexFunc(options(element), func(o Node) bool { return o.Child("text").Str("text") == text })
		switch {
		case strings.TrimSpace(text) == "" && input["optional"] != true:
			return nil, fmt.Errorf("%s is required", label)
		case element.Str("type") == "checkboxes":
			answer["selected_options"] = slices.DeleteFunc(options(element), func(o Node) bool {
				ticks := func(line string) bool { return line != "" && strings.HasPrefix(o.Child("text").Str("text"), line) }
				return !slices.ContainsFunc(strings.Split(text, "\n"), ticks)
			})
		case utf8.RuneCountInString(text) > maxLength(element):
			return nil, fmt.Errorf("%s is too long", label)
		case element.Str("type") != "static_select":
			answer["value"] = nil
			if rewrites.apply(text) != "" {
				answer["value"] = rewrites.apply(text)
			}
		case chosen >= 0: // from here on, it is a menu
			answer["selected_option"] = options(element)[chosen]
		case text == "":
			answer["selected_option"] = nil
		default:
			return nil, fmt.Errorf("%s has no option %q", label, text)
		}
		// After views.update, an untouched input comes back empty, whatever it shows.
		// Source: github.com/slackapi/bolt-js/issues/1258 and 1073.
		if _, touched := typed[label]; v.Updated && !touched {
			answer = Node{"type": element.Str("type"), "value": nil, "selected_option": nil, "selected_options": []Node{}}
		}
		state[input.Str("block_id")] = Node{element.Str("action_id"): answer}
	}
	return state, nil
}

// topModal returns the modal that a user is looking at, or nil.
func (s *Sim) topModal(user string) *View {
	if stack := s.modals[user]; len(stack) > 0 {
		return stack[len(stack)-1]
	}
	return nil
}

func (s *Sim) closeTopModal(user string) {
	stack := s.modals[user]
	s.modals[user] = stack[:max(len(stack)-1, 0)]
}

// showView answers views.publish, views.update and views.open. Only the last needs a trigger.
func (s *Sim) showView(call Call) Node {
	view := &View{ID: s.nextID("V"), Node: call.Args.Child("view")}
	if faults := CheckView(view.Node, call.bytes); len(faults) > 0 {
		return s.violation(call, "invalid_arguments", faults...)
	}
	switch t := s.triggers[call.Args.Str("trigger_id")]; {
	case call.Method == "views.publish":
		s.homes[call.Args.Str("user_id")] = view
	case call.Method == "views.update":
		view.ID = call.Args.Str("view_id")
		view.Updated = true
		if !s.replaceView(view) {
			return refusal("not_found")
		}
	case t == nil:
		return s.violation(call, "invalid_trigger_id")
	case t.spent:
		return s.violation(call, "exchanged_trigger_id")
	case time.Since(t.issued) > triggerLife:
		return refusal("expired_trigger_id")
	default:
		t.spent = true
		s.modals[t.user] = []*View{view}
	}
	return Node{"ok": true, "view": Node{"id": view.ID}}
}

// replaceView puts view in place of the open modal with the same ID, and reports whether there was one.
func (s *Sim) replaceView(view *View) bool {
	for _, stack := range s.modals {
		if i := slices.IndexFunc(stack, func(v *View) bool { return v.ID == view.ID }); i >= 0 {
			stack[i] = view
			return true
		}
	}
	return false
}

// applyResponse does what the app's answer to a submit asks. bytes is the size of that answer.
func (s *Sim) applyResponse(user string, submitted *View, response Node, bytes int) {
	call, stack := Call{Method: "view_submission"}, s.modals[user]
	next := &View{ID: submitted.ID, Node: response.Child("view"), Updated: submitted.Updated}
	if next.Node != nil {
		if faults := CheckView(next.Node, bytes); len(faults) > 0 {
			s.violation(call, "invalid view", faults...)
			return
		}
	}
	switch response.Str("response_action") {
	case "":
		s.closeTopModal(user)
	case "clear":
		delete(s.modals, user)
	case "update":
		s.replaceView(next)
	case "push":
		s.replaceView(&View{ID: submitted.ID, Node: submitted.Node, Updated: submitted.Updated}) // without its Errors
		if len(stack) == maxStackedModals {
			s.violation(call, "push_limit_reached")
			return
		}
		next.ID = s.nextID("V")
		s.modals[user] = append(stack, next)
	case "errors":
		next.Node, next.Errors = submitted.Node, map[string]string{}
		for block := range response.Child("errors") {
			next.Errors[block] = response.Child("errors").Str(block)
			if !slices.ContainsFunc(next.Blocks().Find("input"), func(n Node) bool { return n.Str("block_id") == block }) {
				s.violation(call, "error on no input", block)
			}
		}
		s.replaceView(next)
	default:
		s.violation(call, "unknown response_action")
	}
}
