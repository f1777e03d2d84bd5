package hook

import (
	"context"
	"os"
	"time"

	"github.com/mastbot/mastbot/internal/work/queue"
)

// A coding agent may be killed while its hook waits for a verdict. Nothing would then run the call, so the hook must
// notice, and withdraw its request rather than claim it.

// whileAgentLives returns a context that ends when the coding agent has gone, and a function that checks that now.
// The agent has gone if the hook has a new parent, or if nothing could read its answer.
func whileAgentLives(ctx context.Context) (_ context.Context, isGone func() bool) {
	const checkEvery = 250 * time.Millisecond
	isGone = func() bool { return os.Getppid() != firstParent || hasNoReader(os.Stdout) }
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for !isGone() {
			if !queue.Sleep(ctx, checkEvery) {
				return
			}
		}
	}()
	return ctx, isGone
}

// firstParent is the process that started the hook.
var firstParent = os.Getppid()
