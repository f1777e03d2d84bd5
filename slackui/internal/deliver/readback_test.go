package deliver

import (
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

func TestWhichCardsShowThatTheStoreLostSomething(t *testing.T) {
	for _, c := range []struct {
		stored, shown approval.State
		unread, want  bool
	}{
		{stored: approval.Pending, shown: approval.Pending},
		{stored: approval.Pending, shown: approval.Approved, want: true},
		{stored: approval.Pending, shown: approval.Rejected, want: true},
		{stored: approval.Approved, shown: approval.Running, want: true},
		{stored: approval.Running, shown: approval.Approved},
		{stored: approval.Running, shown: approval.Succeeded, want: true},
		{stored: approval.Succeeded, shown: approval.Running},
		{stored: approval.Succeeded, shown: approval.Unknown}, // a late result
		{stored: approval.Expired, shown: approval.Pending, unread: true},
		{stored: approval.Expired, shown: approval.Expired, unread: true},
		{stored: approval.Expired, shown: approval.Running, unread: true, want: true},
		{stored: approval.Expired, shown: approval.Succeeded, unread: true, want: true},
	} {
		r := rendertest.PendingRequest("scale", nil, nil)
		r.State = c.stored
		r.ReadBackDue = c.unread
		if got := isAhead(c.shown, rendertest.CardOf(r)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
