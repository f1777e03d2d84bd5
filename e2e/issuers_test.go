package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/slackui"
)

const clusterCallers = `caller_tools: [deploy_web, deploy_docs]
issuers:
  cluster: {url: 'https://localhost', audience: mastbot, jwks_file: %q}
  away: {url: 'http://127.0.0.1:1', audience: mastbot}
callers:
  web: {issuer: cluster, when: "claims.sub == 'system:serviceaccount:default:%s'", show: [sub], tools: [deploy_web]}
  docs: {issuer: cluster, when: "claims.sub.endsWith('docs')", tools: [deploy_docs]}
  more: {issuer: cluster, when: "claims.sub.endsWith('more-docs')"}
  far: {issuer: away, when: 'true'}`

func TestKubernetesServiceAccountsAskAsTheirCallers(t *testing.T) {
	c := startCluster(t)
	tokenOf := func(account, audience string) string {
		_, _ = c.try("create", "serviceaccount", account) // it may be there already
		return c.kubectl("create token " + account + " --audience " + audience)
	}
	keys := writeFile(t, c.dir, "keys.json", c.kubectl("get --raw /openid/v1/jwks"))
	w := rig.New(t, rig.Options{Config: fmt.Sprintf(clusterCallers, keys, "web")})
	bot, web := w.Start(), tokenOf("web", "mastbot")
	ask := func(token, key string) (int, string) {
		return bot.Fetch("POST", "/v1/requests", fmt.Sprintf(`{"key": %q, "tool": "deploy_web", "args": {"key": %[1]q}}`, key), token)
	}

	pemText, err := os.ReadFile(c.dir + "/accounts.key")
	w.Must(err)
	block, _ := pem.Decode(pemText)
	clusterKey, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	w.Must(err)
	otherKey, err := rsa.GenerateKey(rand.Reader, 2048)
	w.Must(err)
	right := rig.Args{"iss": "https://localhost", "aud": "mastbot", "sub": "system:serviceaccount:default:web", "exp": time.Now().Add(time.Hour).Unix()}
	sign := func(key jose.SigningKey, changes rig.Args) string {
		signer, err := jose.NewSigner(key, nil)
		w.Must(err)
		token, err := jwt.Signed(signer).Claims(right).Claims(changes).Serialize()
		w.Must(err)
		return token
	}
	trusted := jose.SigningKey{Algorithm: jose.RS256, Key: clusterKey}
	if !works(bot, sign(trusted, rig.Args{})) {
		t.Fatal("the token that the wrong ones differ from does not work")
	}
	for fault, token := range map[string]string{
		"audience":              tokenOf("web", "vault"),
		"claims":                tokenOf("stranger", "mastbot"),
		"two callers":           tokenOf("more-docs", "mastbot"),
		"issuer":                sign(trusted, rig.Args{"iss": "https://localhost:444"}),
		"an unreachable issuer": sign(trusted, rig.Args{"iss": "http://127.0.0.1:1"}),
		"expiry":                sign(trusted, rig.Args{"exp": time.Now().Add(-time.Second).Unix()}),
		"no expiry":             sign(trusted, rig.Args{"exp": nil}),
		"too early":             sign(trusted, rig.Args{"nbf": time.Now().Add(time.Hour).Unix()}),
		"key":                   sign(jose.SigningKey{Algorithm: jose.RS256, Key: otherKey}, rig.Args{}),
		"a shared secret":       sign(jose.SigningKey{Algorithm: jose.HS256, Key: x509.MarshalPKCS1PublicKey(&clusterKey.PublicKey)}, rig.Args{}),
		"no algorithm":          base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(web, ".")[1] + ".",
	} {
		for _, path := range []string{"/v1/requests", "/mcp"} {
			if status, reply := bot.Fetch("POST", path, `{"key": "k", "tool": "deploy_web"}`, token); status != http.StatusUnauthorized {
				t.Errorf("%s, at %s: %d %s", fault, path, status, reply)
			}
		}
	}
	_, reply := ask(tokenOf("docs", "mastbot"), "1")
	contains(t, reply, "denied", "not among this caller's tools")

	// The token that claims a call need not be the one that asked, which may have expired.
	_, reply = ask(web, "1")
	first := regexp.MustCompile(`"id":"(\w+)"`).FindStringSubmatch(reply)[1]
	w.Card(1) // since two cards may be posted in either order
	_, reply = ask(web, "2")
	second := regexp.MustCompile(`"id":"(\w+)"`).FindStringSubmatch(reply)[1]
	w.Click(ben, w.Shows(w.Card(1), "sub: system:serviceaccount:default:web"), "Approve")
	w.Click(ben, w.Card(2), "Approve")
	if status, reply := bot.Fetch("POST", "/v1/requests/"+first+"/claim", `{"nonce": "n"}`, tokenOf("web", "mastbot")); status != http.StatusOK {
		t.Fatal(reply)
	}
	w.Configure(fmt.Sprintf(clusterCallers, keys, "web2"), "")
	bot = w.Restart(bot)
	bot.Fetch("POST", "/v1/requests/"+second+"/claim", `{"nonce": "n"}`, tokenOf("web2", "mastbot"))
	w.Shows(w.Card(2), "*lapsed*", "no longer fits its caller")

	log := jsonval.Compact(w.Audit())
	contains(t, log, `"claims":{"sub":"system:serviceaccount:default:web"}`)
	lacks(t, log+bot.Output()+w.Card(1).String(), strings.Split(web, ".")[2])
	output, _ := w.Command("check", "--config", w.File)
	contains(t, output, "issuer cluster", "1 in all", "issuer away", "connection refused")
}

// signingInClient is the official SDK's client, given nothing but the gateway's address. It prints where a browser
// must go, takes the code at a port of its own, and then prints the result of one call.
const signingInClient = `
const {Client} = require('@modelcontextprotocol/sdk/client/index.js');
const {StreamableHTTPClientTransport} = require('@modelcontextprotocol/sdk/client/streamableHttp.js');
const [address, port] = process.argv.slice(1), kept = {}, redirectUrl = 'http://127.0.0.1:' + port + '/';
const authProvider = {
  redirectUrl, clientMetadata: {redirect_uris: [redirectUrl], token_endpoint_auth_method: 'none'},
  clientInformation: () => kept.client, saveClientInformation: (client) => { kept.client = client; },
  tokens: () => kept.tokens, saveTokens: (tokens) => { kept.tokens = tokens; },
  codeVerifier: () => kept.verifier, saveCodeVerifier: (verifier) => { kept.verifier = verifier; },
  redirectToAuthorization: (url) => console.log('open ' + url + ' now'),
};
const transport = () => new StreamableHTTPClientTransport(new URL(address), {authProvider});
const first = transport();
require('http').createServer(async (request, response) => {
  response.end();
  await first.finishAuth(new URL(request.url, redirectUrl).searchParams.get('code'));
  const client = new Client({name: 'test', version: '1'});
  const result = await client.connect(transport()).then(() => client.callTool({name: 'step'})).catch((error) => error.message);
  console.log(JSON.stringify(result));
  process.exit();
}).listen(port, '127.0.0.1', () => new Client({name: 'test', version: '1'}).connect(first).catch(() => {}));`

func TestTheTypeScriptClientFindsTheIssuerAndSignsIn(t *testing.T) {
	t.Parallel()
	address := loopback(t)
	provider := rig.NewProvider(t, "http://"+address, time.Hour)
	w := rig.New(t, rig.Options{Env: []string{"MASTBOT_URL=http://" + address}, Config: fmt.Sprintf(`
issuers: {company: {url: %q, audience: 'http://%s/mcp', email_claim: email, scopes: [tools]}}
personal_tokens: [{who: [ana, ben], issuer: company}, {who: [cy]}]`, provider.URL, address)})
	for name, id := range map[string]string{"ana": ana, "ben": ben, "cy": cy} {
		w.Slack.SetUser(slacksim.User{ID: id, Email: name + "@example.com"})
	}
	output, _ := w.Command("check", "--config", w.File)
	contains(t, output, slackui.EmailScope)
	w.Slack.SetScopes(append(slices.Collect(maps.Keys(slackui.Scopes())), slackui.EmailScope)...)
	bot := w.Start("MASTBOT_LISTEN=" + address)
	signIn := func(name string) *rig.Process {
		client := rig.Spawn(t, []string{rig.NodePath(t)}, redistest.Need(t, "node"), "-e", signingInClient, bot.URL+"/mcp", fmt.Sprint(redistest.FreePort(t)))
		client.Await(" now")
		provider.Browse(regexp.MustCompile(`open (\S+) now`).FindStringSubmatch(client.Output())[1], name)
		return client
	}

	client := signIn("ana")
	w.Click(ben, w.Shows(w.Card(1), "personal:ana"), "Approve")
	client.Wait()
	contains(t, client.Output(), "done")
	for _, name := range []string{"ben", "cy", "nobody"} { // not verified, not through this issuer, and not in Slack
		signIn(name).Wait()
	}
	for _, token := range provider.Tokens()[1:] {
		if status, reply := bot.Fetch("GET", "/v1/requests/none", "", token); status != http.StatusUnauthorized {
			t.Error(status, reply)
		}
	}
	w.Ran("step()")
	provider.Kill()
	if !works(bot, provider.Tokens()[0]) || len(provider.Tokens()) != 4 {
		t.Fatalf("of %d tokens, the first ended with its issuer", len(provider.Tokens()))
	}
}
