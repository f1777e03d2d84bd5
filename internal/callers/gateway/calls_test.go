package gateway

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func TestAResultPassesThroughOnlyIfItSaysHowTheCallEnded(t *testing.T) {
	for _, c := range []struct {
		state        approval.State
		output, want string
	}{
		{approval.Succeeded, `{"content":[{"text":"done"}]}`, `{"content":[{"text":"done"}]}`},
		{approval.Failed, `{"content":[{"text":"no"}],"isError":true}`, `{"content":[{"text":"no"}],"isError":true}`},
		{approval.Failed, `{"resultType":"input_required"}`, "it wants input"},
	} {
		r := &approval.Request{Output: json.RawMessage(c.output)}
		r.State, r.Ending = c.state, &approval.Ending{State: c.state, Reason: "it wants input"}
		result := outcome(r, "")
		if got := jsonval.Compact(result); !strings.Contains(got, c.want) || result.IsError != (c.state == approval.Failed) {
			t.Errorf("%s became %s", c.output, got)
		}
	}
}
