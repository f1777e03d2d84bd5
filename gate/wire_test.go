package gate_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/adk/v2/tool/toolconfirmation"

	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func roundTrip[T any](value any, into *T) T {
	must(0, json.Unmarshal(must(json.Marshal(value)), into))
	return *into
}

func TestCallKey(t *testing.T) {
	got := gate.CallKey("t", args{"name": "kube-system", "a": 1, "m": args{"z": "<", "b": []any{true, nil}}, "big": strings.Repeat("é", 5000)})
	if want := "t(a=1, big=" + strings.Repeat("é", 119) + `…(10000 bytes), m={"b":[true,null],"z":"<"}, name=kube-system)`; got != want {
		t.Fatal(got)
	}
	if got := gate.CallKey("t", nil); got != "t()" {
		t.Fatal(got)
	}
}

func TestVerdictsSurviveTheWire(t *testing.T) {
	for want, v := range map[string]gate.Verdict{
		`{"confirmed":true,"payload":{"approver":"ana","verdict":"approve"}}`:                      approve,
		`{"confirmed":false,"payload":{"approver":"ana","note":"not tonight","verdict":"reject"}}`: reject,
		`{"confirmed":true,"payload":{"approver":"ana","args":{},"verdict":"edit"}}`:               edit(args{}),
	} {
		body := gate.ConfirmationResponse(v)
		got := must(gate.DecodeVerdict(new(roundTrip(body, &toolconfirmation.ToolConfirmation{}))))
		v.Scope = gate.ScopeOnce
		if jsonval.Compact(body) != want || !reflect.DeepEqual(got, v) {
			t.Errorf("%s came back as %+v", jsonval.Compact(body), got)
		}
	}
}

func TestDecodeVerdictGuessesNothing(t *testing.T) {
	for text, want := range map[string]gate.Outcome{
		`{"confirmed": true}`:                             gate.OutcomeApprove,
		`{"confirmed": false}`:                            gate.OutcomeReject,
		`{"confirmed": true, "payload": {"ticket": "7"}}`: gate.OutcomeApprove,
		`{"confirmed": true, "payload": {"tool": "t", "args": {"a": 1}, "verdict_format": {}}}`: gate.OutcomeApprove,

		`{"confirmed": false, "payload": {"verdict": "approve"}}`:                    "",
		`{"confirmed": false, "payload": {"verdict": "edit", "args": {}}}`:           "",
		`{"confirmed": true, "payload": {"verdict": "reject"}}`:                      "",
		`{"confirmed": true, "payload": {"verdict": "Approve"}}`:                     "",
		`{"confirmed": true, "payload": {"verdict": true}}`:                          "",
		`{"confirmed": true, "payload": {"verdict": "edit"}}`:                        "",
		`{"confirmed": true, "payload": {"verdict": "approve", "args": {"a": 1}}}`:   "",
		`{"confirmed": true, "payload": {"args": {"a": 1}}}`:                         "",
		`{"confirmed": true, "payload": {"verdict": "approve", "scope": "forever"}}`: "",
		`{"confirmed": true, "payload": {"verdict": "approve", "scop": "always"}}`:   "",
		`{"confirmed": true, "payload": "reject"}`:                                   "",
	} {
		got, err := gate.DecodeVerdict(new(roundTrip(json.RawMessage(text), &toolconfirmation.ToolConfirmation{})))
		if got.Verdict != want || (err != nil) != (want == "") {
			t.Errorf("%s gave %q, %v", text, got.Verdict, err)
		}
	}
	if _, err := gate.DecodeVerdict(nil); err == nil {
		t.Error("nil decoded")
	}
}

func TestVerdictSchemaHasThreeVerdictsAndNoApprover(t *testing.T) {
	schema := must(gate.VerdictSchema().Resolve(nil))
	for verdict, valid := range map[string]bool{"approve": true, "reject": true, "edit": true, "maybe": false} {
		if (schema.Validate(args{"verdict": verdict}) == nil) != valid {
			t.Errorf("%s: want valid=%t", verdict, valid)
		}
	}
	if schema.Schema().Properties["approver"] != nil {
		t.Error("a client may name the approver")
	}
}

func TestWhatCannotBeReadIsLeftBlank(t *testing.T) {
	for _, junk := range []args{nil, {"originalFunctionCall": 7, "toolConfirmation": "x"}} {
		if got := gate.DescribeConfirmation(junk); !reflect.DeepEqual(got, gate.Parked{}) {
			t.Errorf("%+v", got)
		}
	}
	for _, junk := range []any{nil, 7, "{", args(nil)} {
		_, requestErr := gate.DecodeRequest(junk)
		if _, editErr := gate.DecodeAppliedEdit(junk); requestErr == nil || editErr == nil {
			t.Errorf("%v decoded", junk)
		}
	}
	if e := must(gate.DecodeAppliedEdit(args{"tool": "t", "executed_args": args{"a": 1}})); e.ExecutedArgs["a"] != 1.0 {
		t.Errorf("%+v", e)
	}
}
