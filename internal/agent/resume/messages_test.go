package resume

import (
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/work"
)

func TestNewsHidesTheSecretsOfItsAlerts(t *testing.T) {
	w := &worker{conv: &conversation.Conversation{ID: "c"}, inbox: []conversation.Message{{
		NewsInterval: time.Second,
		Text:         "Alerts have changed.\n" + `{"annotations":{"password":"Zx9Qw7Lm2Pk4","summary":"login with Zx9Qw7Lm2Pk4 failed"}}`,
		Shown:        "Firing: Login login with Zx9Qw7Lm2Pk4 failed",
	}}}
	commit := &work.Commit{}
	w.tellAlertNews(commit)
	if text := commit.Notices[0].Text; strings.Contains(text, "Zx9Qw7Lm2Pk4") || !strings.Contains(text, "Firing: Login") {
		t.Error(text)
	}
}
