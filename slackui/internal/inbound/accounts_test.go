package inbound

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/internal/upstream/signin"
)

func TestAServersNameIsToldFromACode(t *testing.T) {
	_, rcv := newWorld(t)
	endpoint := httptest.NewServer(http.NotFoundHandler())
	defer endpoint.Close()
	server := upstream.Server{URL: endpoint.URL, OAuth: &upstream.OAuth{}}
	servers, err := upstream.Start(t.Context(), map[string]upstream.Server{"db": server, "my wiki": server}, rcv.Log)
	if err != nil {
		t.Fatal(err)
	}
	defer servers.Close()
	rcv.SignIn = &signin.Service{Servers: servers}
	for text, want := range map[string][2]string{
		"db":            {"db", ""},
		"my wiki":       {"my wiki", ""},
		"`db AB12`":     {"db", "AB12"},
		"*db*":          {"db", ""},
		"db \u00a0AB12": {"db", "AB12"},
		"my wiki AB12":  {"my wiki", "AB12"},
		"wiki":          {"", "wiki"},
		"":              {"", ""},
	} {
		if name, code := rcv.splitServer(text); name != want[0] || code != want[1] {
			t.Errorf("%q: got %q and %q", text, name, code)
		}
	}
}
