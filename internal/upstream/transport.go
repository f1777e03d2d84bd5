package upstream

import (
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// transport returns a new transport to the server. A child process is not started until the transport connects.
func (c *client) transport(stderr *tail) mcp.Transport {
	s := c.server
	if s.URL != "" {
		return &mcp.StreamableClientTransport{
			Endpoint: s.URL, DisableStandaloneSSE: true,
			MaxRetries: 2, // of the GET that resumes a stream
			HTTPClient: &http.Client{
				Transport:     sdkTransport{c},
				CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			},
		}
	}
	cmd := exec.Command(s.Command, s.Args...) // the session's Close ends it
	cmd.Dir = s.Dir
	cmd.Stderr = stderr
	cmd.WaitDelay = time.Second
	// Env must not be nil even if it is empty, or the child would inherit every variable.
	cmd.Env = append([]string{}, slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains([]string{"PATH", "HOME", "LANG", "LANGUAGE"}, name) && !strings.HasPrefix(name, "LC_")
	})...)
	for name, value := range s.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	detach(cmd)
	return &childTransport{cmd: cmd}
}

// tail keeps the end of a child's standard error, to explain a failed start or an exit.
// It is not logged otherwise: a server may print the arguments it is given.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const kept = 16 << 10 // far more than is shown, so that a secret is redacted before it is cut
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-kept):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
