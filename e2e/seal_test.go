//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

var firstKey, secondKey = strings.Repeat("1", 32), strings.Repeat("2", 32)

const requestKeys = "{mastbot}:request:"

// everything is all that Redis holds, as its own files would show it.
func everything(w *rig.World) string {
	w.Must(w.Redis.Client.ConfigSet(w.T.Context(), "rdbcompression", "no").Err())
	return string(w.Redis.Backup())
}

func TestASealedStoreShowsNoSecretAndTakesNoForgery(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t), Env: []string{"MASTBOT_KEY=" + firstKey}})
	const password = "Zq8madeUpXw4r7T"
	for n := range 2 {
		w.Ask(ana, rig.Call("apply", rig.Args{"manifest": fmt.Sprint("app-", n), "password": password}))
		w.Card(n + 1)
	}
	w.Open(ana, w.Card(1), "Edit")
	w.Submit(ana, "manifest", "a draft")
	lacks(t, everything(w), password, "app-0", "a draft", "plan-1")

	ctx, client, records := t.Context(), w.Redis.Client, w.Audit()
	first, second := records[0].Request, records[1].Request
	client.HSet(ctx, requestKeys+second, "b", client.HGet(ctx, requestKeys+first, "b").Val())
	client.HSet(ctx, requestKeys+first, "b", fmt.Sprintf("\x02p"+`{"id":%q,"state":"approved","votes":[{"by":{"name":"ana","slack_id":%q}}]}`, first, ana))
	client.ZAdd(ctx, "{mastbot}:due:conversations", redis.Z{Member: records[0].Conversation})
	bot.Await("forged, moved or altered")
	for _, id := range []string{first, second} {
		shown, _ := w.Command("approvals", "show", id)
		contains(t, shown, "forged, moved or altered")
	}
	sealed := []byte(client.XRange(ctx, "{mastbot}:audit", "2", "2").Val()[0].Values["r"].(string))
	sealed[len(sealed)/2] ^= 1
	client.XAdd(ctx, &redis.XAddArgs{Stream: "{mastbot}:audit", ID: "4-0", Values: []any{"r", sealed}})
	export, _ := w.Command("audit", "export")
	contains(t, export, `"event":"unreadable"`, "forged, moved or altered", `"unreadable":[[4,4]]`)
	w.Ran()
}

func TestAKeyRotatesWithCardsOpen(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t), Env: []string{"MASTBOT_KEY=" + firstKey}})
	thread := w.Ask(ana, scale(2))
	w.Reply(thread.Message, "needs approval")
	w.Env = []string{"MASTBOT_KEY=" + secondKey, "MASTBOT_OLD_KEY=" + firstKey}
	refused, _ := w.Command("store", "seal")
	contains(t, refused, "a bot is running")
	bot.Kill()
	contains(t, w.TryStart().Output(), "sealed with another key")
	contains(t, w.TryStart("MASTBOT_KEY=").Output(), "set MASTBOT_KEY")
	sealed, _ := w.Command("store", "seal")
	contains(t, sealed, "Sealed")
	w.Restart(bot)
	w.Click(ana, w.Card(1), "Approve")
	w.Finished(thread, "succeeded")
	w.Ran(scaledTo2)
	w.Logged("requested approved started succeeded")
}
