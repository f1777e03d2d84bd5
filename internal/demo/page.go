package demo

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

//go:embed page
var files embed.FS

// runID tells this start of the demo from an earlier one, whose drafts a browser may still hold.
var runID = rand.Text()

// page is the server side of the demo's web page, which looks like Slack. The browser polls /state for what to draw, and
// posts to /act what the visitor does. Both go to sim, the stand-in for Slack that the bot is connected to.
type page struct {
	sim          *slacksim.Sim
	cluster      *cluster // the pretend production of the built-in incident; nil with the user's own configuration
	model        string   // the name of the user's own model, or ""
	people       []persona
	firstChannel string
	// scenes starts each pretend caller, by the name on its button. They are played only in the built-in incident.
	scenes map[string]func() error
}

// persona is one of the people whom the visitor can choose to be.
type persona struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Role string `json:"role"`
}

// handler serves the page. It refuses other sites' actions and other host names, because with --config a click
// here runs the user's real tools.
func (p *page) handler() http.Handler {
	static, _ := fs.Sub(files, "page")
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(static))
	mux.HandleFunc("GET /state", p.state)
	mux.HandleFunc("POST /act", p.act)
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host, _, _ := net.SplitHostPort(r.Host); host != "127.0.0.1" && host != "localhost" {
			http.Error(w, "open this page as 127.0.0.1 or localhost", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		mux.ServeHTTP(w, r)
	}))
}

// state is a long poll for all that one user sees. It answers once sim's count of changes differs from "after",
// the count that the browser last saw, or after 20 seconds.
func (p *page) state(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 20*time.Second)
	defer cancel()
	after, _ := strconv.Atoi(r.FormValue("after"))
	_ = p.sim.Wait(ctx, func() bool { return p.sim.Version() != after })
	user := p.personaID(r.FormValue("user"))
	state := struct {
		slacksim.Snapshot
		User    string       `json:"user"`
		People  []persona    `json:"people"`
		Home    string       `json:"home"`
		Model   string       `json:"model"`
		Run     string       `json:"run"`
		Cluster []deployment `json:"cluster"`
	}{Snapshot: p.sim.Snapshot(user), User: user, People: p.people, Home: p.firstChannel, Model: p.model, Run: runID}
	state.Channels = append(state.Channels, slacksim.Channel{ID: slacksim.DM(user), Name: "mastbot"})
	if p.cluster != nil {
		state.Cluster = p.cluster.state()
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(state)
}

// personaID returns id if it is one of the demo's people, and otherwise the first person's ID.
func (p *page) personaID(id string) string {
	if slices.ContainsFunc(p.people, func(person persona) bool { return person.ID == id }) {
		return id
	}
	return p.people[0].ID
}

// act carries out what the visitor did on the page, as the person whom they chose to be.
func (p *page) act(w http.ResponseWriter, r *http.Request) {
	// User is that person's ID, and Do says what they did. Channel, Thread and Text are for "say". Label is the text of
	// a button that they pressed.
	var a struct {
		User, Do, Channel, Thread, Text, Label string
		Message                                slacksim.Message  // for "click": as the page shows it, which may be out of date
		Values                                 map[string]string // for "submit": a form's fields, by label
	}
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&a)
	person := p.sim.As(p.personaID(a.User))
	switch {
	case err != nil: // it is reported below
	case a.Do == "say" && strings.HasPrefix(a.Text, "/mastbot") && a.Channel != "":
		_, err = person.Command(a.Channel, strings.Fields(a.Text)[1:]...)
	case a.Do == "say" && a.Channel != "":
		_, err = person.Say(a.Channel, a.Thread, a.Text)
	case a.Do == "click":
		err = person.Click(a.Message, a.Label)
	case a.Do == "click in modal":
		err = person.ClickInModal(a.Label)
	case a.Do == "submit":
		_, err = person.Submit(a.Values)
	case a.Do == "try" && p.cluster != nil && p.scenes[a.Label] != nil:
		err = p.scenes[a.Label]()
	case a.Do == "close":
		person.CloseModal()
	default:
		err = errors.New("there is no such action")
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}
