package requests_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// directory knows everyone as a full member, but for a guest.
type directory struct {
	userGroups map[string][]string
	// down makes every lookup fail.
	down bool
	// hidden is a user or a user group that it cannot look up.
	hidden string
}

var errSlackDown = errors.New("no answer")

func (dir *directory) GroupMembers(_ context.Context, id string) ([]string, error) {
	if dir.down || id == dir.hidden {
		return nil, errSlackDown
	}
	return dir.userGroups[id], nil
}

func (dir *directory) Member(_ context.Context, id string) (people.Member, error) {
	if dir.down || id == dir.hidden {
		return people.Member{}, errSlackDown
	}
	if id == "guest" {
		return people.Member{IDs: []string{id}, WhyBarred: "a guest"}, nil
	}
	return people.Member{IDs: []string{id}}, nil
}

// harness is one instance of the service, with a clock that a test can move on and a world that previews read.
type harness struct {
	origin approval.Origin // of the calls; the hosted agent by default
	// requester asks for the calls. By default that is ana, known only by her name.
	requester *approval.Person
	*store.Store
	t       *testing.T
	url     string
	service *requests.Service
	ahead   time.Duration
	world   approval.Args
	slack   directory
	// lagging makes Redis take each commit, and its replicas confirm none.
	lagging bool
}

func newHarness(t *testing.T, config policy.Config) *harness {
	return harnessAt(t, redistest.Any(t).URL, config)
}

func harnessAt(t *testing.T, url string, config policy.Config) *harness {
	d := &harness{Store: must(store.Open(t.Context(), store.Options{URL: url})), t: t, url: url, world: approval.Args{"n": 1.0}}
	t.Cleanup(func() { _ = d.Close() })
	d.configure(config)
	return d
}

// configure gives the harness a policy in which ana, ben and cy are the group sre, unless it names approvers itself.
func (d *harness) configure(config policy.Config) {
	if config.Approvers == nil {
		config.Approvers = map[string]string{"ana": "ana", "ben": "ben", "cy": "cy", "guest": "guest"}
		config.Groups = map[string][]string{"sre": {"ana", "ben", "cy"}}
	}
	config.Defaults.Channel, config.ReadOnly = "cards", []policy.Match{{Tools: []string{"get", "get_own"}}}
	rules, quiet := must(policy.New(config)), slog.New(slog.DiscardHandler)
	d.service = requests.New(requests.Config{
		Policy: rules, Store: d, People: people.Finder{Policy: rules, Directory: &d.slack, Log: quiet}, Reader: d, Log: quiet, Retention: 24 * time.Hour,
	})
}

func (d *harness) Plan(ctx context.Context, id string) (approval.Plan, time.Time, error) {
	plan, now, err := d.Store.Plan(ctx, id)
	return plan, now.Add(d.ahead), err
}

func (d *harness) Commit(ctx context.Context, c *work.Commit) error {
	err := d.Store.Commit(ctx, c)
	if err == nil && d.lagging && c.WaitForRedisReplicas {
		return work.ErrUnconfirmed
	}
	return err
}

func (d *harness) Read(context.Context, approval.Call) (any, error) {
	if d.world == nil {
		return nil, errors.New("the world is down")
	}
	return d.world, nil
}

var anyN = json.RawMessage(`{"properties": {"n": {"type": "integer"}, "command": {"type": "string"}}}`)

// open makes a plan of calls to tools, each with n=1, which ana asks for and her own agent is to run.
func (d *harness) open(tools ...string) []string {
	var proposed []approval.Call
	for _, tool := range tools {
		proposed = append(proposed, approval.Call{Tool: tool, Args: approval.Args{"n": 1.0}})
	}
	return d.openCalls(proposed...)
}

func (d *harness) openCalls(proposed ...approval.Call) []string {
	opening := requests.Opening{Origin: cmp.Or(d.origin, approval.FromAgent), Conversation: "c", Requester: cmp.Or(d.requester, &approval.Person{Name: "ana"})}
	for _, call := range proposed {
		opening.Calls = append(opening.Calls, requests.NewCall{Call: call, Schema: anyN})
	}
	commit := &work.Commit{}
	plan := d.service.Open(d.t.Context(), commit, time.Now(), opening)
	must(0, d.Commit(d.t.Context(), commit))
	return plan[0].PlanIDs()
}

func (d *harness) plan(id string) approval.Plan {
	plan, _, err := d.Plan(d.t.Context(), id)
	return must(plan, err)
}

// click is a person looking at a request's card as it is now.
func (d *harness) click(who, id string) requests.Click {
	version := must(d.Card(d.t.Context(), id)).Version
	return requests.Click{Request: id, Version: version, Person: approval.Person{SlackID: who}, Via: approval.ViaSlack}
}

// do acts out steps such as "ana approves 1", "ben edits 2 to 9", "1 runs" or "5h pass". It
// returns the ground of each refusal, and then the states of the plan.
func (d *harness) do(ids []string, script string) string {
	d.t.Helper()
	var outcome []string
	for step := range strings.SplitSeq(script, ", ") {
		err := d.step(ids, strings.Fields(step))
		if refusal, ok := errors.AsType[*people.Refusal](err); ok {
			outcome = append(outcome, "("+string(refusal.Ground)+")")
		} else if err != nil {
			outcome = append(outcome, "("+err.Error()+")")
		}
	}
	for _, r := range d.plan(ids[0]) {
		outcome = append(outcome, string(r.State))
	}
	return strings.Join(outcome, " ")
}

func (d *harness) step(ids, words []string) error {
	ctx := d.t.Context()
	id := func(number string) string { return ids[must(strconv.Atoi(number))-1] }
	switch words[1] {
	case "approves":
		return d.service.Approve(ctx, d.click(words[0], id(words[2])), "")
	case "curls": // approves through the API
		click := d.click(words[0], id(words[2]))
		click.Via = approval.ViaAPI
		return d.service.Approve(ctx, click, "")
	case "stops", "returns": // Slack does
		d.slack.down = words[1] == "stops"
		return nil
	case "rejects":
		return d.service.Reject(ctx, d.click(words[0], id(words[2])), "")
	case "keeps":
		var kept []string
		for _, number := range words[2:] {
			kept = append(kept, id(number))
		}
		return d.service.Choose(ctx, d.click(words[0], ids[0]), kept, "")
	case "reveals", "glimpses":
		_, err := d.service.Reveal(ctx, d.click(words[0], ids[0]), func(requests.Revealed) bool { return words[1] == "reveals" })
		return err
	case "withdraws":
		return d.service.Withdraw(ctx, d.click(words[0], ids[0]))
	case "edits":
		click := d.click(words[0], id(words[2]))
		review, err := d.service.Draft(ctx, click, approval.Args{"n": must(strconv.ParseFloat(words[4], 64))})
		if err != nil {
			return err
		}
		return d.service.Edit(ctx, click, review.Draft, "")
	case "pass":
		d.ahead += must(time.ParseDuration(words[0]))
		for _, id := range ids {
			must(d.service.FireTimer(ctx, work.Lease{Job: id}))
		}
		return nil
	case "checks":
		_, err := d.service.Postcheck(ctx, work.Lease{Job: id(words[2])})
		return err
	case "undoes":
		return d.service.Undo(ctx, d.click(words[0], id(words[2])))
	case "hides":
		d.slack.hidden = words[2]
		return nil
	case "answers": // the job may ask to be run again at once
		for range 3 {
			must(d.service.JudgeDeferred(ctx, work.Lease{Job: ids[0]}))
		}
		return nil
	case "starts":
		_, err := d.claim(id(words[0]))
		return err
	case "runs", "fails", "lapses": // each claims the request first
		attempt, err := d.claim(id(words[0]))
		if attempt == nil {
			return err
		}
		state := map[string]approval.State{"runs": approval.Succeeded, "fails": approval.Failed, "lapses": approval.Lapsed}[words[1]]
		return attempt.Finish(ctx, approval.Ending{State: state}, mask.Mask{})
	}
	panic("there is no such step: " + words[1])
}

func (d *harness) recheck(id string) (*requests.Attempt, error) {
	return d.service.Recheck(d.t.Context(), d.plan(id), id, time.Now().Add(d.ahead))
}

// claim returns the attempt that may run a request, or nil.
func (d *harness) claim(id string) (*requests.Attempt, error) {
	attempt, err := d.recheck(id)
	if attempt == nil {
		return nil, err
	}
	if claimed, err := attempt.Claim(d.t.Context(), d.plan(id).Find(id).Call, requests.Conditions{Within: time.Minute}); !claimed {
		return nil, err
	}
	return attempt, nil
}

func (d *harness) events() string {
	var events []string
	for record, err := range d.Audit(d.t.Context(), 0) {
		events = append(events, string(must(record, err).Event))
	}
	return strings.Join(events, " ")
}

// scenarios runs each script on a new plan of calls to tools.
func scenarios(t *testing.T, config policy.Config, tools []string, want map[string]string) {
	url := redistest.Any(t).URL
	for script, want := range want {
		t.Run(script, func(t *testing.T) {
			d := harnessAt(t, url, config)
			if got := d.do(d.open(tools...), script); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

// ServerOf puts the tool get_own on the server own, where each person uses their own account. No other tool has a server.
func (*harness) ServerOf(_ context.Context, call approval.Call) string {
	if call.Tool == "get_own" {
		return "own"
	}
	return ""
}

func (*harness) Describe(_ context.Context, call approval.Call) (approval.Call, json.RawMessage, error) {
	return call, nil, nil
}

func (*harness) RunsAsPerson(server string) bool { return server == "own" }

func (*harness) MayRunAsPerson(_ context.Context, call approval.Call) bool {
	return call.Tool == "get_own"
}
