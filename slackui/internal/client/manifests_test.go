package client

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

// methods names the Web API method behind each slack-go call that slackui may make.
var methods = map[string]string{
	"AuthTest": "auth.test", "StartSocketMode": "apps.connections.open", "GetPermalink": "chat.getPermalink",
	"GetFile": "files", "SetAssistantThreadsStatus": "assistant.threads.setStatus",
	"GetUsers": "users.list", "GetUserGroups": "usergroups.list", "GetConversations": "conversations.list",
	"ListTeams": "auth.teams.list", "DeleteMessage": "chat.delete",
	"PostMessageWithResponse": "chat.postMessage", "UpdateMessage": "chat.update", "PostEphemeral": "chat.postEphemeral",
	"OpenView": "views.open", "UpdateView": "views.update", "PublishView": "views.publish",
	"GetUserByEmail": "users.lookupByEmail", "GetUsersInConversation": "conversations.members",
	"GetUserInfo": "users.info", "GetUserGroupMembers": "usergroups.users.list", "GetConversationInfo": "conversations.info",
}

func TestTheManifestsAskForJustTheScopesInUse(t *testing.T) {
	needed := []string{"app_mentions:read", "im:history", "commands"} // for the events and the slash command
	sources, _ := filepath.Glob("../*/*.go")
	for _, source := range sources {
		text, _ := os.ReadFile(source)
		for _, call := range regexp.MustCompile(`\.API\.(\w+?)(?:Context)?\(`).FindAllStringSubmatch(string(text), -1) {
			if methods[call[1]] == "" {
				t.Errorf("%s calls %s, whose scopes are not known here", source, call[1])
			}
			needed = append(needed, slacksim.Methods[methods[call[1]]]...)
		}
	}
	needed = slices.Concat(needed, slacksim.Methods["conversations.history"], slacksim.Methods["conversations.replies"]) // for readPage
	needed = slices.DeleteFunc(needed, func(scope string) bool { return scope == EmailScope })                           // which few bots need
	slices.Sort(needed)
	needed = slices.Compact(needed)
	if !slices.Equal(slices.Sorted(maps.Keys(Scopes())), needed) {
		t.Errorf("Scopes should be %v", needed)
	}
	for file, urls := range map[string]int{"socket-mode.yaml": 0, "http.yaml": 3} {
		text, _ := os.ReadFile("../../../manifests/slack/" + file)
		documents, err := jsonval.ParseYAML(string(text))
		if err != nil || len(documents) != 1 {
			t.Fatal(file, err)
		}
		manifest := rendertest.Convert[slacksim.Node](documents[0])
		settings := manifest.Child("settings")
		if got := rendertest.Convert[[]string](manifest.Child("oauth_config").Child("scopes")["bot"]); !slices.Equal(got, needed) {
			t.Errorf("%s asks for %v, want %v", file, got, needed)
		}
		if jsonval.Compact(settings.Child("event_subscriptions")["bot_events"]) != `["app_home_opened","app_mention","message.im"]` ||
			strings.Count(string(text), "/slack/events") != urls || settings["socket_mode_enabled"] != (urls == 0) {
			t.Errorf("%s has the settings %v", file, settings)
		}
	}
}
