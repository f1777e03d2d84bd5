package calls

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		invalid    error
		class      approval.Class
		onMutation string
		want       Decision
	}{
		{errors.New("bad"), approval.ReadOnly, OnMutationApply, Invalid},
		{nil, approval.Denied, OnMutationApply, Denied},
		{nil, approval.ReadOnly, OnMutationDryRun, Read},
		{nil, approval.Mutating, OnMutationApply, Apply},
		{nil, approval.Mutating, OnMutationDryRun, DryRun},
		{nil, approval.Mutating, OnMutationRequireApproval, Park},
		{nil, "", "", Park},
	} {
		if got := Judge(c.invalid, approval.Ruling{Class: c.class}, c.onMutation); got.Decision != c.want {
			t.Errorf("%+v: %s", c, got.Decision)
		}
	}
}

func TestOutcome(t *testing.T) {
	for err, want := range map[error]approval.State{
		nil:              approval.Succeeded,
		errors.New("no"): approval.Failed,
		fmt.Errorf("x: %w", approval.ErrNotStarted):     approval.Lapsed,
		fmt.Errorf("x: %w", approval.ErrOutcomeUnknown): approval.Unknown,
		context.DeadlineExceeded:                        approval.Unknown,
		errors.New("panic\nstack: goroutine 7"):         approval.Unknown,
	} {
		if got := Outcome(nil, err); got.State != want || strings.Contains(got.Reason, "goroutine") {
			t.Errorf("%v: %+v", err, got)
		}
	}
}

func TestAResultIsCutToItsLimitsAndSaysSo(t *testing.T) {
	deep := strings.Repeat("[", 200) + strings.Repeat("]", 200)
	var nested any
	if err := json.Unmarshal([]byte(deep), &nested); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		value any
		says  string
	}{
		"small":                 {"x", ""},
		"large":                 {strings.Repeat("x", MaxResultBytes), "256 KiB"},
		"deep":                  {nested, "100 levels"},
		"deep, in its own type": {json.RawMessage(deep), "100 levels"},
	} {
		result, cut, err := Bound(map[string]any{"value": c.value})
		says, _ := result["truncated"].(string)
		text := jsonval.Compact(result)
		if err != nil || cut != (c.says != "") || !strings.Contains(says, c.says) || len(text) > MaxResultBytes || strings.Count(text, "[") > maxResultDepth {
			t.Errorf("%s: %.200s, %v", name, text, err)
		}
	}
}

func TestACutLeavesNoPartOfASecret(t *testing.T) {
	t.Run("among words", func(t *testing.T) { cutAtEachPlace(t, "Zx9Qw7!Lm2Pk4-Hs5/Tb8Vn3", " ") })
	t.Run("of several words, among lines", func(t *testing.T) { cutAtEachPlace(t, `Zx9 Qw7 "m2 Pk4 Hs5 Tb8 Vn3`, "\n") })
}

// cutAtEachPlace checks that only whole copies of a secret are kept of a text that repeats it.
func cutAtEachPlace(t *testing.T, secret, between string) {
	// Each shift moves the cut to another place in the secret.
	for shift := 0; shift < len(secret); shift += 8 {
		output := strings.Repeat(" ", shift) + strings.Repeat(secret+between, MaxResultBytes/len(secret))
		for what, kept := range map[string]string{
			"result": Outcome(approval.Args{"output": output}, nil).Result["output"].(string),
			"error":  Outcome(nil, errors.New(output)).Reason,
		} {
			if rest := strings.Trim(strings.ReplaceAll(kept, secret, ""), " \n…"); rest != "" || len(kept) < MaxErrorLength/2 {
				t.Errorf("the %s keeps %d bytes, and ends in %q", what, len(kept), rest)
			}
		}
	}
}
