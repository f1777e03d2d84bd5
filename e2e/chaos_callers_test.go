//go:build unix

package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/work"
)

const chaosCallers = 6

// callersConfig gives each of the chaos run's callers a token. That of the first two is a JWT.
func (c *chaos) callersConfig() string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	c.Must(err)
	keys := writeFile(c.T, c.T.TempDir(), "keys.json", jsonval.Compact(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: &key.PublicKey}}}))
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	c.Must(err)
	config := fmt.Sprintf("issuers: {ci: {url: 'https://localhost', audience: mastbot, jwks_file: %q}}\ncaller_tools: [step]\ncallers:\n", keys)
	c.tokens = map[string]string{}
	for i := range chaosCallers + 2 { // two more make long plans
		name := fmt.Sprint("a", i)
		c.tokens[name] = rig.Token(name)
		credential := "token_sha256: " + rig.Digest(name)
		if i < 2 {
			claims := rig.Args{"iss": "https://localhost", "aud": "mastbot", "sub": name, "exp": time.Now().Add(24 * time.Hour).Unix()}
			c.tokens[name], err = jwt.Signed(signer).Claims(claims).Serialize()
			c.Must(err)
			credential = fmt.Sprintf(`issuer: ci, when: "claims.sub == '%s'"`, name)
		}
		config += fmt.Sprintf("  %s: {%s, hold: 1s, report_within: 20s}\n", name, credential)
	}
	return config
}

// send makes one HTTP call to any replica. The status is 0 if it was lost. One caller asks as a hook does.
func (c *chaos) send(caller, method, path string, body any) (status int, reply string) {
	request, _ := http.NewRequest(method, c.replica[c.pick(len(c.replica))].Load().URL+path, strings.NewReader(jsonval.Compact(body)))
	if caller == fmt.Sprint("a", chaosCallers-1) {
		request.Header.Set(wire.OriginHeader, string(approval.FromHook))
	}
	response, err := (&http.Client{Transport: rig.Bearer(c.tokens[caller]), Timeout: 5 * time.Second}).Do(request)
	if err != nil {
		return 0, ""
	}
	text, _ := io.ReadAll(response.Body)
	_ = response.Body.Close()
	return response.StatusCode, string(text)
}

// callFromOutside has a caller make one call, which two people decide. Odd callers use the API, and even ones the gateway.
func (c *chaos) callFromOutside(n int, prefix, first, second string) {
	within, done := c.patience(prefix)
	defer done()
	caller, name := fmt.Sprint("a", n), prefix+"0"
	decide := func() { c.decide(name, first, second) }
	try := func() bool { return c.throughTheGateway(caller, name, "step", rig.Args{"name": name}, decide) }
	if n%2 == 1 {
		try = func() bool { return c.throughTheAPI(caller, name, decide) }
	}
	if !within(try) {
		c.violate("stuck: the caller of %s heard no outcome", name)
	}
	c.locked(func() { c.requests++ })
	if n%2 == 0 {
		c.undo(name, first, second)
	}
}

// throughTheGateway sends the whole call again until it has heard an ID to wait on, and reports whether it has an outcome.
func (c *chaos) throughTheGateway(caller, name, tool string, args rig.Args, decide func()) bool {
	params := rig.Args{"name": tool, "arguments": args}
	id, known := c.held.Load(name)
	if known {
		decide()
		params = rig.Args{"name": "mastbot_wait", "arguments": rig.Args{"id": id}}
	}
	_, reply := c.send(caller, "POST", "/mcp", rig.Args{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
	for _, found := range outputOf.FindAllStringSubmatch(reply, -1) {
		if !strings.HasPrefix(found[1], name) {
			c.violate("crossed results: the caller of %s was given the %s", name, found[0])
		}
	}
	if id := rig.WaitingID(reply); id != "" {
		c.held.Store(name, id)
	}
	return strings.Contains(reply, `"result"`) && rig.WaitingID(reply) == "" && !strings.Contains(reply, "Not confirmed")
}

// throughTheAPI has two workers race for the claim, and each run the call if it wins.
func (c *chaos) throughTheAPI(caller, name string, decide func()) bool {
	decide()
	var answer wire.Answer
	if _, reply := c.send(caller, "POST", "/v1/requests", wire.Question{Key: name, Tool: "step", Args: rig.Args{"name": name}}); json.Unmarshal([]byte(reply), &answer) != nil {
		return false
	}
	if answer.State == "approved" {
		c.raceToRun(caller, answer.ID, answer.ID)
	}
	return approval.State(answer.State).Ended()
}

// raceToRun has a worker for each ID claim that request, all at once, and run its call if it wins.
func (c *chaos) raceToRun(caller string, ids ...string) {
	var workers sync.WaitGroup
	for _, id := range ids {
		workers.Go(func() {
			path, nonce := "/v1/requests/"+id, work.NewToken()
			var permission wire.Permission
			if reply, won := c.insist(caller, path+"/claim", wire.Claim{Nonce: nonce}); won && json.Unmarshal([]byte(reply), &permission) == nil {
				c.Tools.Note(rig.Run{Tool: "step", Args: permission.Args})
				c.ran.Store(permission.Args["name"], true)
				c.insist(caller, path+"/result", wire.Result{Nonce: nonce, State: approval.Succeeded})
			}
		})
	}
	workers.Wait()
}

// insist sends a call until it is answered, and reports whether the answer is a yes.
func (c *chaos) insist(caller, path string, body any) (reply string, yes bool) {
	var status int
	c.within(30*time.Second, func() bool {
		status, reply = c.send(caller, "POST", path, body)
		return status != 0 && status < 500
	})
	return reply, status == 200 && strings.HasSuffix(reply, "}\n")
}
