package gateway

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// oneRequest is a store with one request, which never changes.
type oneRequest struct {
	requests.Store
	request *approval.Request
}

func (oneRequest) Watch(string) (<-chan struct{}, func()) { return nil, func() {} }

func (s oneRequest) Plan(context.Context, string) (approval.Plan, time.Time, error) {
	return approval.Plan{s.request}, time.Now(), nil
}

func (s oneRequest) Requests(context.Context, ...string) ([]*approval.Request, time.Time, error) {
	return []*approval.Request{s.request}, time.Now(), nil
}

func TestProgressSpeaksOfApprovalOnlyWhileOneIsAwaited(t *testing.T) {
	for _, state := range []approval.State{approval.Pending, approval.Approved, approval.Running} {
		synctest.Test(t, func(t *testing.T) {
			r := &approval.Request{}
			r.ID, r.Call.Caller, r.State = "r1", "a", state
			service := requests.New(requests.Config{Store: oneRequest{request: r}})
			g := New(Config{Requests: service, UntilStopping: t.Context(), Log: slog.New(slog.DiscardHandler)})
			stream := httptest.NewRecorder()
			to := &reply{w: stream}
			to.rpc.Params.Meta.ProgressToken = json.RawMessage("1")
			g.wait(t.Context(), &waitingCall{to: to, caller: "a", limit: 15 * time.Second, hold: service.NewHold("a", time.Minute), requestID: r.ID})
			if strings.Contains(stream.Body.String(), "Waiting for a person") != (state == approval.Pending) {
				t.Errorf("while it is %s, the caller is sent %s", state, stream.Body)
			}
		})
	}
}

func TestAnExplanationCostsNoneOfAToolsStructuredResult(t *testing.T) {
	for _, output := range []string{
		`{"content":[{"type":"text","text":"Created."}],"structuredContent":{"id":812345678901234567}}`,
		`{"content":[],"structuredContent":{"id":812345678901234567}}`,
		`{"content":[{"type":"text","text":"{\"id\": 812345678901234567}"}],"structuredContent":{"id":812345678901234567}}`,
		`{"content":[{"type":"text","text":"812345678901234567 ok"}],"structuredContent":{"result":"812345678901234567 ok"}}`,
	} {
		r := &approval.Request{Output: json.RawMessage(output)}
		r.State, r.Ending = approval.Succeeded, &approval.Ending{State: approval.Succeeded}
		for what, result := range map[string]toolResult{
			"a call": outcome(r, "It joined another. "),
			"a plan": planOutcome(approval.Plan{r}, ""),
		} {
			if text := jsonval.Compact(result.Content); strings.Count(text, "812345678901234567") != 1 {
				t.Errorf("%s that gave %s says %s", what, output, text)
			}
		}
	}
}

func TestANullStructuredResultAddsNoText(t *testing.T) {
	r := &approval.Request{Output: json.RawMessage(`{"content":[{"type":"text","text":"Created."}],"structuredContent":null}`)}
	r.State = approval.Succeeded
	r.Ending = &approval.Ending{State: approval.Succeeded}
	if text := jsonval.Compact(outcome(r, "It joined another. ").Content); strings.Contains(text, "null") {
		t.Errorf("it says %s", text)
	}
}
