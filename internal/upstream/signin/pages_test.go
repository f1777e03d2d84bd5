package signin

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/work"
)

var errRedis = errors.New("the connection was lost")

// failingStore has the same value under every key. Its first commit fails with commitErr.
type failingStore struct {
	Store
	value              func() any
	readErr, commitErr error
}

func (s *failingStore) RawValue(_ context.Context, key string) (work.RawValue, error) {
	return work.RawValue{Key: key, Version: "1", Bytes: []byte(jsonval.Compact(s.value()))}, s.readErr
}

func (s *failingStore) Commit(context.Context, *work.Commit) (err error) {
	err, s.commitErr = s.commitErr, nil
	return err
}

func TestAPageTellsAFailingStoreFromASpentLink(t *testing.T) {
	for _, c := range []struct {
		path               string
		readErr, commitErr error
		status             int
		says               string
	}{
		{startPath, errRedis, nil, http.StatusServiceUnavailable, "store"},
		{callbackPath, errRedis, nil, http.StatusServiceUnavailable, "store"},
		{callbackPath, nil, errRedis, http.StatusServiceUnavailable, "store"},
		{callbackPath, nil, work.ErrStale, http.StatusNotFound, "has ended"},
	} {
		store := &failingStore{value: func() any { return attempt{} }, readErr: c.readErr, commitErr: c.commitErr}
		s := &Service{Store: store, Log: slog.New(slog.DiscardHandler)}
		page := httptest.NewRecorder()
		s.Handler().ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, c.path, nil))
		if page.Code != c.status || !strings.Contains(page.Body.String(), c.says) {
			t.Errorf("%+v gave %d: %s", c, page.Code, page.Body)
		}
	}
}

func TestARenewalDoesNotBlameTheProviderForTheStore(t *testing.T) {
	stored := grants.New("", grant{Refresh: "r", Expires: time.Now().Add(-time.Minute)})
	s := &Service{Store: &failingStore{value: func() any { return stored.Data }, commitErr: errRedis}}
	if _, err := s.renew(t.Context(), stored); err == nil || !strings.Contains(err.Error(), "store") {
		t.Errorf("the error is %q", err)
	}
}
