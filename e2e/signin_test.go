package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// company is a bot whose one server, notes, takes a real provider's tokens.
type company struct {
	*rig.World
	bot      *rig.Bot
	provider *rig.Provider
	notes    *rig.Guarded
}

// newCompany starts one. settings is further YAML keys for the server.
func newCompany(t *testing.T, settings string, tokenLife time.Duration) company {
	t.Parallel()
	address := loopback(t)
	c := company{provider: rig.NewProvider(t, "http://"+address, tokenLife)}
	c.notes = rig.NewGuarded(t, c.provider)
	c.World = rig.New(t, rig.Options{
		Redis: redistest.Real(t), Config: rig.Callers + "\npersonal_tokens: {who: [everyone]}\nrequesters: [everyone]",
		Policy:  "rules: [{tools: [write], preview: {tool: get_me, text: result}}]",
		Servers: fmt.Sprintf("notes: {url: %q, %s}", c.notes.URL, settings),
		Env:     []string{"MASTBOT_URL=http://" + address, "MASTBOT_KEY=" + firstKey, "CLIENT_SECRET=made-up-client-secret"},
	})
	c.Model.KeepsTranscript = true
	c.bot = c.Start("MASTBOT_LISTEN=" + address)
	return c
}

const asPerson = "oauth: {as: person}"

func (c company) wrote(want ...string) {
	c.T.Helper()
	if got := slices.Sorted(slices.Values(c.notes.Writes())); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		c.T.Fatalf("the server saw %q, want %q", got, want)
	}
}

// cardWith waits for the card that holds some text.
func (c company) cardWith(text string) rig.Message { return c.Said(rig.Approvals, text) }

// givesAwayNoToken looks for each credential in all that has come out of the bot.
func (c company) givesAwayNoToken(t *testing.T, heard ...string) {
	out := &leaks{seen: map[string][]string{"a caller": heard}}
	for _, m := range c.Slack.Messages(func(rig.Message) bool { return true }) {
		out.add("Slack", m.String()+m.Text)
	}
	for _, command := range []string{"audit export", "check --config " + c.File} {
		output, _ := c.Command(strings.Fields(command)...)
		out.add(command, output)
	}
	out.add("the log", c.bot.Output())
	out.add("Redis", everything(c.World))
	out.add("the model", c.Model.Transcript())
	if len(c.provider.Tokens()) < 2 {
		t.Fatal("the provider gave no tokens")
	}
	out.search(t, append(c.provider.Tokens(), "made-up-client-secret")...)
}

func toolNames(t *testing.T, client rig.Client) (names string) {
	for tool, err := range client.Tools(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		names += tool.Name + " "
	}
	return names
}

func TestEachCallIsItsAskersOwnWhileTokensRotate(t *testing.T) {
	c := newCompany(t, asPerson, 6*time.Second)
	bots := []*rig.Bot{c.bot, c.Start()}
	clients := map[string][]rig.Client{}
	for name, user := range map[string]string{"ana": ana, "sam": sam} {
		token := connectAs(c.World, user)
		clients[name] = []rig.Client{bots[0].Connect(token), bots[1].Connect(token)}
		contains(t, clients[name][0].Call("write", nil), "Not run", "/mastbot signin notes")
		c.SignIn(c.provider, user, "notes", name)
	}
	lacks(t, toolNames(t, clients["sam"][0]), "get_ana_notes")
	contains(t, toolNames(t, clients["ana"][0]), "get_ana_notes")
	contains(t, clients["sam"][0].Call("get_ana_notes", nil), "no tool named")

	var want, heard []string
	for round := 0; c.provider.Renewals() < 6; round++ {
		var reads sync.WaitGroup
		outcomes := map[string]<-chan string{}
		for name, own := range clients {
			for _, client := range slices.Concat(own, own) {
				reads.Go(func() {
					if got := client.Call("get_me", nil); !strings.Contains(got, "you are "+name) {
						t.Errorf("%s heard %s", name, got)
					}
				})
			}
			outcomes[name] = rig.Outcome(own[round%2].Call, "write", rig.Args{"text": fmt.Sprint(name, round, ".")})
			want = append(want, fmt.Sprintf(`%s {"text":"%[1]s%d."}`, name, round))
		}
		for name, outcome := range outcomes {
			card := c.cardWith(fmt.Sprint(name, round, "."))
			contains(t, card.String(), "Runs as", "you are "+name)
			c.Click(cy, card, "Approve")
			heard = append(heard, <-outcome)
			contains(t, heard[len(heard)-1], "you are "+name)
			lacks(t, c.Reply(card, "*succeeded*").String(), "you are")
		}
		reads.Wait()
	}
	c.wrote(want...)
	lacks(t, c.provider.Output(), "refused")
	c.givesAwayNoToken(t, append(heard, bots[1].Output())...)
	output, _ := c.Command("check", "--config", c.File)
	contains(t, output, "provider of notes", c.provider.URL, "sign-in to notes", "ana")
}

func TestALinkThatIsPassedOnAttachesNothing(t *testing.T) {
	c := newCompany(t, asPerson, time.Hour)
	link := c.SignInLink(sam, "notes")
	page := c.provider.Browse(link, "ana")
	contains(t, page, "Give this code to nobody")
	contains(t, c.TypeCommandOf(ana, page), "Nothing changed", "use only your own link")
	contains(t, c.TypeCommandOf(sam, page), "Nothing changed")
	contains(t, c.provider.Browse(link, "ana"), "This link has been used")
	for _, user := range []string{ana, sam} {
		contains(t, c.bot.Connect(connectAs(c.World, user)).Call("get_me", nil), "/mastbot signin notes")
	}
	contains(t, c.Slash(ana, "signin", "nots"), "Name a server", "notes")
}

func TestASignInEndsWithASignOutADepartureOrARewind(t *testing.T) {
	c := newCompany(t, asPerson, time.Hour)
	for name, user := range map[string]string{"ana": ana, "ben": ben, "dee": dee} {
		c.SignIn(c.provider, user, "notes", name)
	}
	contains(t, c.bot.Connect(rig.Token("ci")).Call("get_me", nil), "only calls that a person makes") // though ana is its owner
	backup := c.Redis.Backup()

	outcome := rig.Outcome(c.bot.Connect(connectAs(c.World, ana)).Call, "write", nil)
	card := c.Card(1)
	c.Click(ben, card, "Edit")
	c.Whisper(ben, "only they may edit it")
	contains(t, c.Slash(ana, "signout", "notes"), "deleted the tokens")
	c.Click(ben, card, "Approve")
	contains(t, <-outcome, "/mastbot signin notes")
	c.Shows(card, "*lapsed*")

	c.Slack.SetUser(slacksim.User{ID: dee, Deleted: true})
	c.bot = c.Restart(c.bot, "MASTBOT_LISTEN="+strings.TrimPrefix(c.bot.URL, "http://"))
	redistest.Eventually(t, "dee's tokens to go", func() bool { return strings.Contains(jsonval.Compact(c.Audit()), "have left the workspace") })

	c.Redis.Restore(backup)
	c.Said(rig.Approvals, "Redis lost recent data")
	c.Finished(c.Ask(ana))
	contains(t, c.bot.Connect(connectAs(c.World, ana)).Call("get_me", nil), "/mastbot signin notes")
	c.wrote()
}

func TestACallThatGetsA401IsNotSentAgain(t *testing.T) {
	c := newCompany(t, asPerson, time.Hour)
	c.SignIn(c.provider, ana, "notes", "ana")
	client := c.bot.Connect(connectAs(c.World, ana))
	c.notes.Refusing.Store(true)
	outcome := rig.Outcome(client.Call, "write", rig.Args{})
	c.Click(ben, c.Card(1), "Approve")
	contains(t, <-outcome, "401", "/mastbot signin notes")
	contains(t, client.Call("get_me", nil), "you are ana")
	c.wrote("ana {}")
	if c.provider.Renewals() != 1 {
		t.Fatalf("the refused token was renewed %d times", c.provider.Renewals())
	}
}

func TestTheHostedAgentUsesTheAccountOfWhoeverAsked(t *testing.T) {
	c := newCompany(t, asPerson, time.Hour)
	c.SignIn(c.provider, ana, "notes", "ana")
	c.SignIn(c.provider, ben, "notes", "ben")
	thread := c.Ask(ana, rig.Call("get_me", nil), rig.Call("write", rig.Args{"n": 1}))
	c.Click(ben, c.Shows(c.Card(1), "Runs as", "you are ana"), "Approve")
	c.Finished(thread, "you are ana")
	lacks(t, c.Reply(c.Card(1), "*succeeded*").String(), "you are")
	c.Finished(c.Follow(thread, ben, rig.Call("get_me", nil)), "you are ben")
	c.Finished(c.Follow(thread, sam, rig.Call("write", rig.Args{"n": 2})))
	contains(t, c.Model.Transcript(), "/mastbot signin notes")
	c.wrote(`ana {"n":1}`)
	if len(c.Cards()) != 1 {
		t.Fatal("someone who is not signed in got a card")
	}
	c.givesAwayNoToken(t)
}

// Ana may sign in before the postcheck reads, so its arguments must be hers even while its server cannot be asked.
func TestNobodyElseEditsWhatAnAccountWillReadOnceItIsSignedIn(t *testing.T) {
	c := newCompany(t, asPerson, time.Hour)
	c.Servers += fmt.Sprintf("\nops: {command: %q, env: {RIG_URL: '${RIG_URL}'}}", rig.Build(t, "./internal/standin/rig/mcpserver"))
	c.Configure(c.Config, "rules: [{tools: [scale], postcheck: {tool: get_me, until: result != ''}}]")
	c.Restart(c.bot)
	c.Ask(ana, rig.Call("scale", rig.Args{"deployment": "web", "replicas": 3}))
	c.Click(ben, c.Card(1), "Edit")
	c.Whisper(ben, "only they may edit it")
}

func TestAnApproverSignsInAServersOneAccount(t *testing.T) {
	c := newCompany(t, "oauth: {as: bot, client_id: by-hand, client_secret: '${CLIENT_SECRET}'}", time.Hour)
	client := c.bot.Connect(rig.Token("ci"))
	contains(t, client.Call("get_me", nil), "an approver must type `/mastbot signin notes`")
	contains(t, c.Slash(sam, "signin", "notes"), "Only an approver")
	c.SignIn(c.provider, ana, "notes", "robot")
	redistest.Eventually(t, "its tools", func() bool { return strings.Contains(client.Call("get_me", nil), "you are robot") })
	outcome := rig.Outcome(client.Call, "write", rig.Args{})
	c.Click(ben, c.Card(1), "Approve")
	heard := <-outcome
	c.wrote("robot {}")
	lacks(t, c.Card(1).String(), "Runs as")
	c.givesAwayNoToken(t, heard)
	contains(t, c.Slash(sam, "signout", "notes"), "Only an approver")
	c.Slash(ben, "signout", "notes")
	contains(t, client.Call("get_me", nil), "has no sign-in")
}

func TestAServersResourcesAndPromptsAreReads(t *testing.T) {
	c := newCompany(t, asPerson+", resources: true", time.Hour)
	for name, user := range map[string]string{"ana": ana, "ben": ben} {
		c.SignIn(c.provider, user, "notes", name)
		client := c.bot.Connect(connectAs(c.World, user))
		listed, err := client.ListResources(t.Context(), nil)
		c.Must(err)
		read, err := client.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "notes://mine"})
		c.Must(err)
		prompt, err := client.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "review"})
		c.Must(err)
		contains(t, jsonval.Compact([]any{listed, read, prompt}), `"uri":"notes://mine"`, "the notes of "+name, "review for "+name)
	}
	_, err := c.bot.Connect(rig.Token("other")).ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "notes://mine"})
	contains(t, fmt.Sprint(err), "no server offers that here")
}

func TestASignInNeedsAnAddressAndAKey(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Servers: "notes: {url: 'http://127.0.0.1:1/mcp', " + asPerson + "}"})
	contains(t, w.TryStart("MASTBOT_URL=http://mastbot.example.com").Output(), "MASTBOT_URL", "https://", "MASTBOT_KEY")
}
