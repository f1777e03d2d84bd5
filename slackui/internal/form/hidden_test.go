package form

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/slackui/internal/render"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

// secretPlaces are arguments with a place for a secret, at %s.
var secretPlaces = []string{
	`{"password": "%s"}`, `{"command": "echo %s > /run/secrets/db_password"}`, `{"command": "mysql -p%s shop"}`,
	`{"args": ["--password", "%s"]}`, `{"command": "redis-cli", "args": ["-a", "%s"]}`, `{"path": "/run/secrets/db_password", "content": "%s"}`,
	`{"env": [{"name": "DB_PASSWORD", "value": "%s"}]}`, `{"script": "set -e\necho %s > db_password\nmake\n"}`,
	`{"kind": "Secret", "patch": "data:\n  word: %s\n"}`, `{"columns": ["user", "password"], "rows": [["ana", "%s"]]}`,
	`{"sql": "ALTER ROLE app PASSWORD '%s'"}`, `{"env": {"API_KEY_BILLING": "%s", "note": "a \"quoted\" é"}}`, `{"manifest": "a: 1\ntoken: %s\n"}`,
}

func TestTheFormTheTitleAndTheDiffNeverShowWhatTheCardHides(t *testing.T) {
	random, hiddenCalls := rand.New(rand.NewPCG(19, 1)), 0
	secrets := []string{"Summer2024", "hunter22", "correct-horse", "Zq8madeUpXw4r7T", "90210417"}
	types := []string{`{}`, `{"type": "string"}`, `{"type": "array", "items": {"type": "string"}}`}
	for range 600 {
		place, secret, nested := secretPlaces[random.IntN(len(secretPlaces))], secrets[random.IntN(len(secrets))], random.IntN(3)
		place = []string{place, `{"spec": ` + place + `}`, `{"steps": [` + place + `]}`}[nested]
		args, other := rendertest.Convert[approval.Args](json.RawMessage(fmt.Sprintf(place, secret))), rendertest.Convert[approval.Args](json.RawMessage(fmt.Sprintf(place, "other")))
		properties := map[string]json.RawMessage{}
		for _, key := range slices.Sorted(maps.Keys(args)) {
			properties[key] = json.RawMessage(types[random.IntN(len(types))])
		}
		r := rendertest.PendingRequest("run", []byte(jsonval.Compact(approval.Args{"type": "object", "properties": properties})), args)
		if strings.Contains(jsonval.Compact(r.View().Args), secret) {
			continue
		}
		hiddenCalls++
		f := New(r)
		others := map[string]any{
			"form": f.View(render.Ref{}), "title": render.TitleOf(rendertest.CardOf(r), false),
			"diff of an edit": []any{r.Mask.Diff("", args, other, false), r.Mask.Diff("", other, args, false)},
		}
		for key := range args {
			others["preview of "+key] = r.Mask.DiffOfCall(args, "now", other[key], args[key])
		}
		for name, shown := range others {
			if text := jsonval.Compact(shown); strings.Contains(text, secret) {
				t.Errorf("the %s shows the secret of %v: %s", name, args, text)
			}
		}
		if back, err := f.Read(nil); err != nil || !reflect.DeepEqual(back, args) {
			t.Errorf("the form turns %v into %v: %v", args, back, err)
		}
	}
	if hiddenCalls < 400 {
		t.Errorf("only %d calls hid their secret", hiddenCalls)
	}
}
