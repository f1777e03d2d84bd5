package setup

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestADisabledToolStaysDeniedIfToolsAreListedOnlyAfterASignIn(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	d := readServer(t, `"url": "`+server.URL+`", "oauth": {}, "disabledTools": ["delete_repo"]`)
	err := d.Survey(t.Context())
	if err != nil || !strings.Contains(d.String(), `{tools: ["delete_repo"]`) || strings.Contains(fmt.Sprint(d.Notes), "does not offer") {
		t.Error(d.denyRules(), d.Notes, err)
	}
}
