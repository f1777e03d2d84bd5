package e2e

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

var saveFormat = flag.String("format.save", "", "write what this version stores to a `file`, to pin a new format")

// stored is what one version left behind: a finished call, and a parked one with one vote of two.
type stored struct {
	Keys   map[string][]byte // as Redis's DUMP gives them
	Thread rig.Thread
	Card   rig.Message
	Export string
}

var formatOptions = rig.Options{Policy: "require: {ana: 1, ben: 1}\nremind_after: 9000d\nexpire_after: 9999d", Env: []string{"MASTBOT_AUDIT_KEY=key"}}

func TestFormat1StillOpens(t *testing.T) {
	o := formatOptions
	o.Redis = redistest.Real(t)
	w := rig.New(t, o)
	if *saveFormat != "" {
		saveStore(w)
		return
	}
	var old stored
	text, err := os.ReadFile("testdata/format1.json")
	w.Must(err)
	w.Must(json.Unmarshal(text, &old))
	for key, dump := range old.Keys {
		w.Must(w.Redis.Client.Restore(t.Context(), key, 0, string(dump)).Err())
	}
	if output, code := w.Command("audit", "verify", writeFile(t, t.TempDir(), "export", old.Export)); code != 0 {
		t.Fatal(output)
	}
	w.Start()
	w.Click(ben, old.Card, "Approve")
	w.Until("the agent's answer", func() bool {
		return len(w.Slack.Messages(func(m rig.Message) bool { return rig.Has(m.Text, "Finished "+old.Thread.Plan) })) > 0
	})
	w.Ran("apply(manifest=new, password=made-up-5Vb)")
	w.Logged("requested approved approved started succeeded requested edited approved started succeeded")
	results, _ := w.Model.Heard(old.Thread.Plan)
	contains(t, jsonval.Compact(results), `"note":"From before."`, `"approved_by":"ana, ben"`)
	lacks(t, jsonval.Compact(w.Audit()), "made-up-5Vb")
}

func saveStore(w *rig.World) {
	bot, ctx := w.Start(), w.T.Context()
	s := stored{Keys: map[string][]byte{}, Thread: w.Ask(ana, scale(2), rig.Call("apply", rig.Args{"manifest": "old", "password": "made-up-5Vb"}))}
	w.Click(ana, w.Card(1), "Approve")
	w.Click(ben, w.Card(1), "Approve")
	w.Open(ana, w.Card(2), "Edit")
	w.Submit(ana, "manifest", "new")
	w.Submit(ana, "Note", "From before.")
	w.Reply(w.Card(2), "*edited*")
	s.Card = w.Shows(w.Card(2), "1 of 2")
	bot.Signal(os.Interrupt)
	bot.Wait()
	for _, key := range w.Redis.Client.Keys(ctx, "*").Val() {
		s.Keys[key] = []byte(w.Redis.Client.Dump(ctx, key).Val())
	}
	s.Export, _ = w.Command("audit", "export")
	text, _ := json.MarshalIndent(s, "", " ")
	w.Must(os.WriteFile(*saveFormat, append(text, '\n'), 0o600))
}
