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

// transport returns a new transport for the MCP SDK: over HTTP if the server has a URL, and otherwise to a child
// process. The child is not started until the transport connects. The end of its standard error is kept in stderr.
func (c *client) transport(stderr *tail) mcp.Transport {
	s := c.server
	if s.URL != "" {
		return &mcp.StreamableClientTransport{
			Endpoint:             s.URL,
			DisableStandaloneSSE: true, // opens no stream for messages that the server sends unasked
			MaxRetries:           2,    // of the GET that resumes a stream
			HTTPClient: &http.Client{
				Transport: sdkTransport{c},
				// No redirect is followed, since that could take the server's credentials to another host.
				CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			},
		}
	}
	cmd := exec.Command(s.Command, s.Args...) // the session's Close ends it
	cmd.Dir = s.Dir
	cmd.Stderr = stderr
	cmd.WaitDelay = time.Second
	cmd.Env = childEnvironment(s.Env)
	shieldFromCtrlC(cmd)
	return &childTransport{cmd: cmd, reads: s.reads}
}

// childEnvironment returns this process's PATH, HOME and locale, and then the configured variables, which win over those.
// [Server.Env] says why a child inherits nothing else.
func childEnvironment(configured map[string]string) []string {
	env := []string{} // not nil even if it stays empty, or the child would inherit every variable
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if slices.Contains([]string{"PATH", "HOME", "LANG", "LANGUAGE"}, name) || strings.HasPrefix(name, "LC_") {
			env = append(env, entry)
		}
	}
	for name, value := range configured {
		env = append(env, name+"="+value)
	}
	return env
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
