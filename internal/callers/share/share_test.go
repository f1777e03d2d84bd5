package share_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mastbot/mastbot/internal/callers/share"
)

func TestWhichBodiesWait(t *testing.T) {
	const large = 900 << 10
	for name, c := range map[string]struct {
		holders string // a letter for the caller of each large body that is being handled
		size    int
		waits   bool
	}{
		"a caller's second":         {"a", large, false},
		"a caller's third":          {"aa", large, true},
		"a small one":               {"aa", 1000, false},
		"behind another's":          {"bb", large, false},
		"when all room is taken":    {"bbccddeef", large, true},
		"a small one, in that case": {"bbccddeef", 1000, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			bodies := share.NewBodies()
			read := func(caller string, size int) (release func()) {
				r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(strings.Repeat("x", size)))
				body, release, err := bodies.Read(httptest.NewRecorder(), r, caller, 2<<20)
				if err != nil || len(body) != size {
					t.Errorf("%s: read %d bytes, %v", name, len(body), err)
				}
				return release
			}
			var releases []func()
			for _, caller := range c.holders {
				releases = append(releases, read(string(caller), large))
			}
			done := make(chan func(), 1)
			go func() { done <- read("a", c.size) }()
			synctest.Wait()
			if waits := len(done) == 0; waits != c.waits {
				t.Errorf("%s: it waits: %v", name, waits)
			}
			releases[0]()
			<-done
		})
	}
}
