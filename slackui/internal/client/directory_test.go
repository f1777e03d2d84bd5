package client

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/requests/people"
)

// answers is a Slack in memory. It holds the JSON reply to each Web API method.
type answers map[string]string

func (a answers) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	_, err := io.WriteString(recorder, a[strings.TrimPrefix(r.URL.Path, "/")])
	return recorder.Result(), err
}

func TestWhoIsBarred(t *testing.T) {
	const outsider = "from another workspace"
	user := func(fields string) string { return `{"ok": true, "user": {"id": "U0ANA", ` + fields + `}}` }
	for _, c := range []struct {
		org, info, want string
		fails           bool
	}{
		{info: user(`"team_id": "T0US"`)},
		{info: user(`"team_id": "T0US", "deleted": true`), want: people.Deactivated},
		{info: user(`"team_id": "T0US", "is_bot": true`), want: people.Bot},
		{info: `{"ok": true, "user": {"id": "USLACKBOT", "team_id": "T0US"}}`, want: people.Bot},
		{info: user(`"team_id": "T0US", "is_restricted": true`), want: "a guest"},
		{info: user(`"team_id": "T0US", "is_ultra_restricted": true`), want: "a guest"},
		{info: user(`"team_id": "T0US", "is_stranger": true`), want: outsider},
		{info: user(`"team_id": "T0THEM"`), want: outsider},
		{info: user(`"name": "ana"`), want: outsider},
		{org: "E0US", info: user(`"team_id": "E0US"`)},
		{org: "E0US", info: user(`"team_id": "T0SISTER", "enterprise_user": {"enterprise_id": "E0US"}`)},
		{org: "E0US", info: user(`"team_id": "T0THEM", "enterprise_user": {"enterprise_id": "E0THEM"}`), want: outsider},
		{info: `{"ok": false, "error": "user_not_found"}`, want: "not a user of this workspace"},
		{info: `{"ok": false, "error": "internal_error"}`, fails: true},
		{info: `{"ok": true}`, fails: true},
	} {
		self := `{"ok": true, "team_id": "T0US", "enterprise_id": "` + c.org + `"}`
		client := New(Credentials{APIURL: "http://127.0.0.1"}, answers{"auth.test": self, "users.info": c.info})
		member, err := client.Member(t.Context(), "U0ANA")
		if member.WhyBarred != c.want || (err != nil) != c.fails {
			t.Errorf("%+v: got %q (%v)", c, member.WhyBarred, err)
		}
	}
}
