package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

func TestTheExportIsFilteredSignedAndVerified(t *testing.T) {
	w, _ := start(t, rig.Options{Env: []string{"MASTBOT_AUDIT_KEY=a signing key"}})
	thread := w.Ask(ana, step("a"), scale(9), rig.Call("wipe", nil))
	w.Click(ana, w.Card(1), "Approve")
	w.Edit(ben, w.Card(2), "replicas", "2")
	w.Reject(cy, w.Card(3), "No.")
	w.Finished(thread)

	for filter, want := range map[string]int{"": 10, "--tool=s*": 8, "--person=ben": 2, "--person=U0CY": 1, "--since=1h": 10, "--until=2020-01-01": 0} {
		output, _ := w.Command(strings.Fields("audit export " + filter)...)
		lines := strings.Split(strings.TrimSpace(output), "\n")
		var last struct{ Count int }
		if w.Must(json.Unmarshal([]byte(lines[len(lines)-1]), &last)); last.Count != want || len(lines) != want+1 {
			t.Errorf("%q gave %d lines, counted as %d; want %d", filter, len(lines)-1, last.Count, want)
		}
	}
	if got := jsonval.Compact(w.Audit()[7]); !rig.Has(got, `"event":"succeeded"`, `"actor":{"name":"ben","slack_id":"U0BEN"}`,
		`"args":{"deployment":"web","replicas":2}`, `"proposed_args":{"deployment":"web","replicas":9}`, `"result":{"output":"done"}`) {
		t.Fatalf("record 8 is %s", got)
	}

	export, _ := w.Command("audit", "export")
	verify := func(text string, env ...string) (string, int) {
		file := filepath.Join(t.TempDir(), "audit.jsonl")
		w.Must(os.WriteFile(file, []byte(text), 0o600))
		p := rig.Spawn(t, env, w.Binary, "audit", "verify", file)
		code := p.Wait()
		return p.Output(), code
	}
	lines := slices.Collect(strings.Lines(export))
	for _, c := range []struct {
		text, key, want string
		code            int
	}{
		{export, "a signing key", "signature is good", 0},
		{export, "", "detects only accidents", 0},
		{export, "another key", "signature is wrong", 1},
		{strings.Replace(export, `"replicas":2`, `"replicas":3`, 1), "", "breaks at line 6", 1},
		{strings.Join(lines[:9], ""), "", "cut short", 1},
	} {
		if output, code := verify(c.text, "MASTBOT_AUDIT_KEY="+c.key); code != c.code || !strings.Contains(output, c.want) {
			t.Errorf("want %q and exit %d; got %q and %d", c.want, c.code, output, code)
		}
	}
}
