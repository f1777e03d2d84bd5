package slacksim

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// This file serves Slack's Web API to the app. A call can be refused in two ways. refusal is for what may happen to a correct
// app, such as a missing channel. violation is for the app's own mistakes, which are also recorded so that the test fails.
// answer, and all that it calls, runs with the Sim's lock held.

// Call is one request to the Web API. If it is form-encoded, its blocks and view are decoded from JSON in Args.
type Call struct {
	Method string
	Args   Node
	bytes  int // the size of the JSON that was sent, for the limit on views
}

// Fault is a failure to give in place of an answer.
type Fault struct {
	Code       string   // as in {"ok": false, "error": Code}
	Status     int      // an HTTP status, if not 200
	RetryAfter int      // seconds, with status 429
	Reasons    []string // beside the Code
	TookEffect bool     // the call is carried out first
}

// Methods maps each method that is served to the scopes that it can need. A conversations method needs only the one
// for the kind of channel. The entry "files" is no method, and stands for downloading a file.
var Methods = map[string][]string{
	"auth.test": nil, "auth.teams.list": nil, "chat.delete": {"chat:write"},
	"apps.connections.open": nil, "chat.getPermalink": nil,
	"views.open": nil, "views.update": nil, "views.publish": nil,
	"chat.postMessage": {"chat:write"}, "chat.update": {"chat:write"}, "chat.postEphemeral": {"chat:write"},
	"users.info": {"users:read"}, "users.lookupByEmail": {"users:read.email"}, "usergroups.users.list": {"usergroups:read"},
	"conversations.info": {"channels:read", "groups:read", "mpim:read"}, "conversations.members": {"channels:read", "groups:read", "mpim:read"},
	"conversations.history": {"channels:history", "groups:history"}, "conversations.replies": {"channels:history", "groups:history", "mpim:history"},
	"users.list": {"users:read"}, "usergroups.list": {"usergroups:read"}, "conversations.list": {"channels:read", "groups:read"},
	"assistant.threads.setStatus": {"chat:write"}, "files": {"files:read"},
}

func refusal(code string) Node { return Node{"ok": false, "error": code} }

// serveAPI decodes a call, shows it to the function set by Intercept, and sends that function's Fault or the real answer.
func (s *Sim) serveAPI(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	call := Call{Method: r.PathValue("method"), Args: Node{}, bytes: len(body)}
	isJSON := strings.Contains(r.Header.Get("Content-Type"), "json")
	if isJSON {
		_ = json.Unmarshal(body, &call.Args)
	} else {
		form, _ := url.ParseQuery(string(body) + "&" + r.URL.RawQuery)
		for key := range form {
			var value any = form.Get(key)
			if key == "blocks" || key == "view" {
				call.bytes = len(form.Get(key))
				_ = json.Unmarshal([]byte(form.Get(key)), &value)
			}
			call.Args[key] = value
		}
	}
	token := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), call.Args.Str("token"))
	delete(call.Args, "token")
	var fault *Fault
	if intercept := underLock(s, func() func(Call) *Fault { return s.intercept }); intercept != nil {
		fault = intercept(call)
	}
	var reply Node
	if fault == nil || fault.TookEffect {
		s.change(func() { reply = s.answer(call, token, isJSON) })
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-OAuth-Scopes", underLock(s, func() string { return strings.Join(s.scopes, ",") }))
	if fault != nil {
		reply = refusal(fault.Code)
		reply["response_metadata"] = (Node{"messages": fault.Reasons})
		if fault.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(fault.RetryAfter))
		}
		w.WriteHeader(cmp.Or(fault.Status, http.StatusOK))
	}
	_ = json.NewEncoder(w).Encode(reply)
}

// answer checks a call's token and scopes, carries it out, and returns the reply.
func (s *Sim) answer(call Call, token string, isJSON bool) Node {
	scopes, known := Methods[call.Method]
	args, wantToken := call.Args, s.BotToken
	if known && strings.HasPrefix(call.Method, "conversations.") {
		// The kind of channel decides which scope is needed: "channels:history" becomes "im:history" for a direct one.
		channel, _ := s.channel(args.Str("channel"))
		_, access, _ := strings.Cut(scopes[0], ":")
		scopes = []string{channel.scopePrefix() + ":" + access}
	}
	if call.Method == "apps.connections.open" {
		wantToken = s.AppToken
	}
	switch {
	case !known:
		return s.violation(call, "unknown_method")
	case token != wantToken:
		return refusal("invalid_auth")
	case slices.ContainsFunc(scopes, func(scope string) bool { return !slices.Contains(s.scopes, scope) }):
		return refusal("missing_scope")
	case isJSON && (call.Method == "conversations.info" || call.Method == "usergroups.users.list"):
		return s.violation(call, "invalid_arguments", "this method takes no JSON body")
	}
	switch call.Method {
	case "auth.test":
		install := s.install // the IDs that a test has set in place of the defaults
		return Node{
			"ok": true, "url": s.base + "/", "team": "Stand-in", "team_id": cmp.Or(install.Team, TeamID), "enterprise_id": EnterpriseID,
			"user": "mastbot", "user_id": cmp.Or(install.Bot, BotUserID), "bot_id": "B0MASTBOT1",
		}
	case "auth.teams.list":
		// The Grid organisation has two workspaces, and only the second has any user groups.
		return Node{"ok": true, "teams": []Node{{"id": "T0OTHER"}, {"id": TeamID}}}
	case "chat.delete":
		s.remove(args.Str("ts"))
		return Node{"ok": true}
	case "apps.connections.open":
		ticket := rand.Text()
		s.tickets[ticket] = true // it admits one Socket Mode connection
		return Node{"ok": true, "url": "ws" + strings.TrimPrefix(s.base, "http") + "/socket/" + ticket}
	case "chat.getPermalink":
		return Node{"ok": true, "permalink": s.base + "/archives/" + args.Str("channel") + "/p" + strings.ReplaceAll(args.Str("message_ts"), ".", "")}
	case "users.info":
		return s.userInfo(args.Str("user"))
	case "users.lookupByEmail":
		for _, user := range s.users {
			if user.Email != "" && strings.EqualFold(user.Email, args.Str("email")) && !user.Deleted {
				return s.userInfo(user.ID)
			}
		}
		return refusal("users_not_found")
	case "usergroups.users.list":
		// An app that is installed across a Grid organisation must say which workspace it means.
		if s.install.Team == EnterpriseID && args.Str("team_id") == "" {
			return refusal("missing_argument")
		}
		if members, ok := s.groups[args.Str("usergroup")]; ok && cmp.Or(args.Str("team_id"), TeamID) == TeamID {
			return Node{"ok": true, "users": members}
		}
		return refusal("no_such_subteam")
	case "conversations.info":
		if c, ok := s.channel(args.Str("channel")); ok {
			return Node{"ok": true, "channel": Node{
				"id": c.ID, "name": c.Name, "is_member": !c.BotAbsent, "is_mpim": c.GroupDM,
				"is_ext_shared": c.SharedOutside, "is_shared": c.SharedOutside,
			}}
		}
		return refusal("channel_not_found")
	case "conversations.members":
		return s.members(args)
	case "conversations.history":
		return s.history(args)
	case "users.list", "usergroups.list", "conversations.list":
		return s.list(call)
	case "conversations.replies":
		return s.thread(args)
	case "assistant.threads.setStatus":
		s.statuses[args.Str("thread_ts")] = args.Str("status")
		return Node{"ok": true}
	case "views.open", "views.update", "views.publish":
		return s.showView(call)
	}
	return s.chat(call)
}

// violation adds a mistake of the app's to Violations, and returns the refusal.
func (s *Sim) violation(call Call, code string, reasons ...string) Node {
	s.violations = append(s.violations, call.Method+": "+code+" "+strings.Join(reasons, "; "))
	return Node{"ok": false, "error": code, "response_metadata": Node{"messages": reasons}}
}

func (s *Sim) userInfo(id string) Node {
	u, ok := s.user(id)
	if !ok {
		return refusal("user_not_found")
	}
	info := Node{"id": u.ID, "name": u.Name, "team_id": cmp.Or(u.Team, TeamID), "is_restricted": u.Guest, "is_bot": u.Bot, "deleted": u.Deleted}
	info["real_name"] = u.RealName
	if u.GridID != "" {
		info["enterprise_user"] = Node{"id": u.GridID, "enterprise_id": EnterpriseID}
	}
	return Node{"ok": true, "user": info}
}

// checkContent refuses a message's text and blocks as Slack would, or returns nil.
func (s *Sim) checkContent(call Call) Node {
	text, blocks := call.Args.Str("text"), call.Args.List("blocks")
	switch faults := CheckBlocks(InMessage, blocks); {
	case len(faults) > 0:
		return s.violation(call, "invalid_blocks", faults...)
	case text == "" && len(blocks) == 0:
		return s.violation(call, "no_text")
	case utf8.RuneCountInString(blocks.String()) > maxMessageChars:
		return s.violation(call, "msg_blocks_too_long")
	// An update's text is limited in bytes, even beside blocks. Any other text is limited in characters, if it has no blocks.
	case call.Method == "chat.update" && len(text) > 4000, len(blocks) == 0 && utf8.RuneCountInString(text) > 4000:
		return s.violation(call, "msg_too_long")
	}
	return nil
}

// chat answers chat.postEphemeral, chat.postMessage and chat.update.
func (s *Sim) chat(call Call) Node {
	args := call.Args
	id := args.Str("channel")
	// Posting to a user opens their direct channel. No other method takes a user's ID in place of a channel's.
	if _, isUser := s.user(id); isUser && call.Method != "chat.update" {
		id = DM(id)
	}
	channel, exists := s.channel(id)
	switch badContent := s.checkContent(call); {
	case badContent != nil:
		return badContent
	case !exists:
		return refusal("channel_not_found")
	case channel.BotAbsent:
		return refusal("not_in_channel")
	}
	m := Message{Channel: channel.ID, ThreadTS: args.Str("thread_ts"), User: BotUserID, Text: args.Str("text"), Blocks: args.List("blocks")}
	switch call.Method {
	case "chat.postEphemeral":
		m.EphemeralFor = args.Str("user")
		return Node{"ok": true, "message_ts": s.add(m).TS}
	case "chat.postMessage":
		m = s.add(m)
		return Node{"ok": true, "channel": m.Channel, "ts": m.TS, "message": Node{"ts": m.TS, "thread_ts": m.ThreadTS, "text": m.Text}}
	}
	// What is left is chat.update.
	old := s.byTS[args.Str("ts")]
	notRich := func(n Node) bool { return n.Str("type") != "rich_text" }
	switch {
	case old == nil || old.Channel != m.Channel || old.EphemeralFor != "":
		return refusal("message_not_found")
	case old.User != BotUserID:
		return refusal("cant_update_message")
	case len(old.Blocks) > 0 && !slices.ContainsFunc(old.Blocks, notRich) && m.Blocks.Find("rich_text") == nil:
		// A message that is all rich text cannot be replaced by one that has none.
		return s.violation(call, "block_mismatch")
	}
	old.Text, old.Blocks = m.Text, m.Blocks
	s.callOnMessage(*old)
	return Node{"ok": true, "channel": old.Channel, "ts": old.TS, "text": old.Text}
}

// responseURL is the address that comes with a click, at which the app can reply. It takes five replies in thirty minutes.
type responseURL struct {
	channel string
	user    string // who clicked
	uses    int
	issued  time.Time
}

// serveResponseURL posts a reply to a click. Only the person who clicked sees it, unless it is marked in_channel.
func (s *Sim) serveResponseURL(w http.ResponseWriter, r *http.Request) {
	call := Call{Method: "response_url"}
	_ = json.NewDecoder(r.Body).Decode(&call.Args)
	if intercept := underLock(s, func() func(Call) *Fault { return s.intercept }); intercept != nil && intercept(call) != nil {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	s.change(func() {
		u := s.responses[r.PathValue("id")]
		switch {
		case u == nil || u.uses == 5 || time.Since(u.issued) > 30*time.Minute:
			w.WriteHeader(http.StatusNotFound)
		case call.Args["replace_original"] != false: // leaving it out counts as a mistake too
			s.violation(call, "would replace the message that was clicked")
		case s.checkContent(call) != nil:
			w.WriteHeader(http.StatusBadRequest)
		default:
			m := Message{
				Channel: u.channel, ThreadTS: call.Args.Str("thread_ts"), User: BotUserID,
				Text: call.Args.Str("text"), Blocks: call.Args.List("blocks"),
			}
			u.uses++
			if call.Args.Str("response_type") != "in_channel" {
				m.EphemeralFor = u.user
			}
			s.add(m)
		}
	})
}
