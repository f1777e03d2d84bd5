package inbound

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/upstream/signin"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// This file answers the slash commands by which people look after their own tokens and sign-ins. Only the person who
// typed the command sees the message that a function here returns.

// connect makes a personal token. The answer shows the token, and how to use it. label is the person's name for it.
func (rcv *Receiver) connect(ctx context.Context, c command, label string) render.Message {
	if rcv.URL == "" {
		return render.PlainMessage("This bot hands out no tokens, since it does not know its own address. Whoever runs it can set `MASTBOT_URL`, along with `personal_tokens`.")
	}
	token, owned, err := rcv.Tokens.Connect(ctx, approval.Person{SlackID: c.User}, label)
	var lines []string
	for _, t := range owned { // all of the person's tokens, with any new one last
		lines = append(lines, strings.TrimSpace(t.ID+" "+render.VisibleExcerpt(t.Label, 40)))
	}
	list := render.Listing("Your tokens, the newest last", strings.Join(lines, "\n"))
	switch {
	case people.NotAllowed.Is(err):
		return render.PlainMessage("You may not have a token. Whoever runs this bot can add you under `personal_tokens`.")
	case errors.Is(err, tokens.ErrTooMany):
		return render.PlainMessage("No token was made, since "+err.Error()+". End one with "+c.asCode("disconnect ID")+".", list)
	case err != nil:
		rcv.Log.Warn("cannot give a personal token", "user", c.User, "error", err)
		return render.PlainMessage("I cannot make a token just now. Try again in a moment.")
	}
	newID := owned[len(owned)-1].ID
	words := "Here is your token, which only you can see. It can ask in your name, but never decide. It lasts 90 days, or until " +
		c.asCode("disconnect "+newID) + "."
	return render.PlainMessage(words,
		render.Listing("In your shell", fmt.Sprintf("export MASTBOT_URL=%s\nexport MASTBOT_TOKEN=%s", rcv.URL, token)),
		render.Listing("For Claude Code", `claude mcp add --transport http mastbot "$MASTBOT_URL/mcp" --header "Authorization: Bearer $MASTBOT_TOKEN"`),
		render.Listing("For hooks, or another agent", "mastbot connect claude-code --write   # or codex, or gemini-cli"),
		list)
}

// disconnect ends the person's tokens that have name as their ID or label. With no name, it ends them all.
func (rcv *Receiver) disconnect(ctx context.Context, c command, name string) render.Message {
	count, err := rcv.Tokens.Disconnect(ctx, approval.Person{SlackID: c.User}, strings.Trim(name, "`"))
	switch {
	case err != nil:
		rcv.Log.Warn("cannot end a personal token", "user", c.User, "error", err)
		return render.PlainMessage("That is *not confirmed*, and your token may still work. Try again.")
	case count == 1:
		return render.PlainMessage("Your token has ended.")
	case count > 1:
		return render.PlainMessage(fmt.Sprintf("%d of your tokens have ended.", count))
	case name != "":
		return render.PlainMessage("You have no token with that ID or label, so *none has ended*. " + c.asCode("disconnect") + " ends all of yours.")
	}
	return render.PlainMessage("You have no token.")
}

// splitServer splits the text of a signin command into a server's name, which may hold spaces, and any code after it.
// If the whole text names a server, there is no code. Otherwise the last word is the code, so "my wiki AB12" gives
// "my wiki" and "AB12". A lone word that names no server gives the server "", which then fails with signin.ErrNoServer.
func (rcv *Receiver) splitServer(text string) (server, code string) {
	text = strings.Trim(text, "`*")
	if _, isName := rcv.SignIn.Servers.OAuthServers()[text]; isName {
		return text, ""
	}
	lastSpace := strings.LastIndexFunc(text, unicode.IsSpace)
	if lastSpace < 0 {
		return "", text
	}
	return strings.TrimSpace(text[:lastSpace]), strings.TrimSpace(text[lastSpace:])
}

// signIn answers both halves of a sign-in. "signin SERVER" gives a link to the server's own sign-in page. That ends by
// showing a code, and "signin SERVER CODE" then completes the sign-in.
func (rcv *Receiver) signIn(ctx context.Context, c command, text string) render.Message {
	person := approval.Person{SlackID: c.User}
	server, code := rcv.splitServer(text)
	account := "Agents that you ask now use your own account there."
	sharesOneAccount := !rcv.SignIn.Servers.RunsAsPerson(server)
	if sharesOneAccount {
		account = "*Everyone's* calls to it are now made with that account."
	}
	if code != "" {
		if err := rcv.SignIn.Confirm(ctx, person, server, code); err != nil {
			return rcv.signInFailed(c, server, err)
		}
		return render.PlainMessage("You are signed in to " + render.Code(server) + ". " + account + " " + c.asCode("signout "+server) + " ends that.")
	}
	link, err := rcv.SignIn.Begin(ctx, person, server)
	if err != nil {
		return rcv.signInFailed(c, server, err)
	}
	words := fmt.Sprintf("<%s|Sign in> to %s. The link works once, for ten minutes. Its last page shows a command to type here.",
		render.Escape(link), render.Code(server))
	if sharesOneAccount {
		words += " This server has one account, so *everyone's* calls will then be made with the one that you choose."
	}
	return render.PlainMessage(words)
}

func (rcv *Receiver) signOut(ctx context.Context, c command, server string) render.Message {
	server = strings.Trim(server, "`")
	wasSignedIn, err := rcv.SignIn.SignOut(ctx, approval.Person{SlackID: c.User}, server)
	switch {
	case err != nil:
		return rcv.signInFailed(c, server, err)
	case wasSignedIn:
		return render.PlainMessage("You are signed out of " + render.Code(server) + ", and I have deleted the tokens.")
	}
	return render.PlainMessage("You were not signed in to " + render.Code(server) + ".")
}

// signInFailed words the error of a sign-in or a sign-out.
func (rcv *Receiver) signInFailed(c command, server string, err error) render.Message {
	servers := slices.Sorted(maps.Keys(rcv.SignIn.Servers.OAuthServers()))
	switch {
	case errors.Is(err, signin.ErrNoServer) && servers == nil:
		return render.PlainMessage("None of this bot's servers takes a sign-in.")
	case errors.Is(err, signin.ErrNoServer):
		list := render.Listing("", strings.Join(servers, "\n")) // with no heading
		return render.PlainMessage("Name a server that takes a sign-in, as in "+c.asCode("signin "+servers[0])+".", list)
	case errors.Is(err, signin.ErrWrongCode):
		again := c.asCode("signin " + server)
		return render.PlainMessage("*Nothing changed:* " + err.Error() + ". Begin again with " + again + ", and use only your own link.")
	}
	return rcv.commandFailed("a sign-in", err)
}
