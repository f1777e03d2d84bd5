//go:build unix

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

const auditKey, chainKey = "{mastbot}:audit", "{mastbot}:audit-chain"

// awaitChain waits until the chain has taken in a record, and returns the checkpoint of its end.
func awaitChain(w *rig.World, seq int) (checkpoint string) {
	w.T.Helper()
	redistest.Eventually(w.T, "the chain to catch up", func() bool {
		checkpoint, _ = w.Command("audit", "checkpoint")
		return strings.HasPrefix(checkpoint, fmt.Sprintf("mastbot-checkpoint.%d.", seq))
	})
	return checkpoint
}

// asAuditor verifies an export with nothing in the environment. What it returns begins with "ok" only if that passed.
func asAuditor(w *rig.World, export string, flags ...string) string {
	w.T.Helper()
	p := w.SpawnWithInput(export, nil, append([]string{"audit", "verify", "-"}, flags...)...)
	if code := p.Wait(); (code == 0) != strings.HasPrefix(p.Output(), "ok") {
		w.T.Fatalf("verify exited with %d, and said %s", code, p.Output())
	}
	return p.Output()
}

func exported(w *rig.World, flags ...string) string {
	output, _ := w.Command(append([]string{"audit", "export"}, flags...)...)
	return output
}

// storedRecords returns the audit log's entries as Redis holds them.
func storedRecords(w *rig.World) (values []string) {
	for _, entry := range w.Redis.Client.XRange(w.T.Context(), auditKey, "-", "+").Val() {
		values = append(values, entry.Values["r"].(string))
	}
	return values
}

// rewriteLog replaces the audit log in Redis, and numbers it from 1, as an administrator could.
func rewriteLog(w *rig.World, values ...string) {
	ctx, client := w.T.Context(), w.Redis.Client
	w.Must(client.Del(ctx, auditKey).Err())
	for i, value := range values {
		w.Must(client.XAdd(ctx, &redis.XAddArgs{Stream: auditKey, ID: fmt.Sprint(i+1, "-0"), Values: []any{"r", value}}).Err())
	}
	w.Must(client.Set(ctx, auditKey+"-seq", len(values), 0).Err())
}

func TestThePublicKeyCatchesTamperingInTheFileAndInRedis(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t), Env: []string{"MASTBOT_KEY=" + firstKey}})
	approveOnce(w)
	checkpoint := awaitChain(w, 5)
	bot.Kill()
	key, _ := w.Command("audit", "key")
	genuine := exported(w)
	contains(t, asAuditor(w, genuine, "--public-key", key), "ok", "Proved: nothing in records 1 to 5", "Not proved: that the end")
	contains(t, asAuditor(w, genuine, "--public-key", key, "--checkpoint", checkpoint), "since the checkpoint was made")
	contains(t, asAuditor(w, exported(w, "--rule=default", "--server=ops"), "--public-key", key), "record count 4", "Proved: nothing in records 1 to 5")

	tamperings := func(l []string, edited string) map[string][]string {
		return map[string][]string{
			"an edit":      slices.Concat(l[:2], []string{edited}, l[3:]),
			"a removal":    slices.Concat(l[:2], l[3:]),
			"an insertion": slices.Concat(l[:3], l[2:]),
			"a swap":       slices.Concat(l[:2], l[3:4], l[2:3], l[4:]),
		}
	}
	lines := slices.Collect(strings.Lines(genuine))
	for name, lines := range tamperings(lines, strings.ReplaceAll(lines[2], "ana", "ben")) {
		contains(t, name+asAuditor(w, strings.Join(lines, ""), "--public-key", key), name, "does not verify")
	}
	stored := storedRecords(w)
	edited := []byte(stored[2])
	edited[len(edited)/2] ^= 1
	for name, values := range tamperings(stored, string(edited)) {
		rewriteLog(w, values...)
		contains(t, name+asAuditor(w, exported(w), "--public-key", key), name, "does not verify", "in Redis")
		report, _ := w.Command("report")
		contains(t, name+report, name, "Do not trust this report")
	}
	rewriteLog(w, stored...)
	contains(t, asAuditor(w, exported(w), "--public-key", key), "ok")
}

func TestTheCheckpointFromSlackCatchesARewrittenLogWithNoKey(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t)})
	approveOnce(w)
	checkpoint := regexp.MustCompile(`mastbot-checkpoint\S+`).FindString(w.Said(rig.Approvals, "mastbot-checkpoint.5.").String())
	contains(t, asAuditor(w, exported(w), "--checkpoint", checkpoint), "ok", "Proved: nothing in records 1 to 5")

	stored := storedRecords(w)
	stored[2] = strings.ReplaceAll(stored[2], `"ana"`, `"ben"`)
	bot.Kill()
	rewriteLog(w, stored...)
	contains(t, asAuditor(w, exported(w)), "does not match its chain at record 3")

	w.Must(w.Redis.Client.Del(t.Context(), chainKey).Err()) // so that the bot makes one that fits
	w.Restart(bot)
	awaitChain(w, 5)
	contains(t, asAuditor(w, exported(w)), "ok", "detects only accidents")
	contains(t, asAuditor(w, exported(w), "--checkpoint", checkpoint), "does not verify", "the log was rewritten")
}

func TestTheChainOutlastsTrimmingAChangeOfKeyAndARewind(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t), Env: []string{"MASTBOT_KEY=" + firstKey}})
	approveOnce(w)
	checkpoint := awaitChain(w, 5)
	bot.Kill()
	for _, key := range []string{auditKey, chainKey} {
		w.Must(w.Redis.Client.XTrimMinID(t.Context(), key, "3").Err())
	}
	w.Env = []string{"MASTBOT_KEY=" + secondKey, "MASTBOT_OLD_KEY=" + firstKey}
	redistest.Eventually(t, "the store to be sealed anew", func() bool { _, code := w.Command("store", "seal"); return code == 0 })
	w.Restart(bot)
	w.Slash(ana, "freeze", "kept")
	awaitChain(w, 6)
	key, _ := w.Command("audit", "key")
	contains(t, asAuditor(w, exported(w), "--public-key", key), "ok", "began at record 3", "nothing in record 6 ", "records 3 to 5 before the store had this key")
	contains(t, asAuditor(w, exported(w), "--checkpoint", checkpoint), "ok", "Proved: nothing in records 3 to 5")

	backup := w.Redis.Backup()
	w.Slash(ana, "unfreeze")
	awaitChain(w, 7)
	w.Redis.Restore(backup)
	redistest.Eventually(t, "the rewind to be chained", func() bool {
		return rig.Has(asAuditor(w, exported(w), "--public-key", key), "ok", "Redis was rewound", "Proved: nothing in records 6, ")
	})
}
