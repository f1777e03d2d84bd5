//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func (c *chaos) injectFaults() {
	c.Slack.OnMessage(func(m rig.Message) {
		c.checkIsPublic("Slack", m.String())
		if m.Channel != rig.Approvals || m.ThreadTS != "" {
			return
		}
		for _, found := range argumentName.FindAllStringSubmatch(m.String(), -1) {
			name := found[1]
			c.locked(func() {
				if !slices.ContainsFunc(c.cards[name], func(old rig.Message) bool { return old.TS == m.TS }) {
					c.cards[name] = append(c.cards[name], m)
				}
			})
		}
	})
	c.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		if call.Method == "users.info" && c.fault("slow Slack", 0.1) {
			time.Sleep(2500 * time.Millisecond)
		}
		if strings.HasPrefix(call.Method, "chat.") && c.fault("Slack error", 0.02) {
			return &slacksim.Fault{Code: "internal_error", TookEffect: c.chance(0.3)}
		}
		return nil
	})
	c.proxy.Judge(func(command redistest.Command) redistest.Fault {
		switch {
		case !command.IsCommit():
		case c.fault("lost commit", 0.01):
			return redistest.Fault{Drop: true}
		case c.fault("lost reply", 0.01):
			return redistest.Fault{LoseReply: func() {}}
		case c.mutate != nil:
			return redistest.Fault{Instead: c.mutate(command)}
		}
		return redistest.Fault{}
	})
	c.Model.Fail(func() int { return map[bool]int{true: 503}[c.fault("model error", 0.01)] })
	c.Tools.Do(func(run rig.Run) rig.Answer {
		name := jsonval.StringOrJSON(run.Args["name"])
		if run.Tool != "step" {
			return rig.Answer{Structured: fmt.Sprintf(`{"worked": %t}`, c.hasRun(name) && !isFutile(name))}
		}
		c.ran.Store(name, true)
		select {
		case c.inTool <- struct{}{}:
		default:
		}
		time.Sleep(time.Duration(c.pick(60)) * time.Millisecond)
		return rig.Answer{Text: "output of " + name + ", with DB_PASSWORD=" + chaosSecret, Die: c.fault("MCP server death", 0.01)}
	})
}

// strike waits a little, or for a tool to be in the middle of its work, and then breaks something.
func (c *chaos) strike() {
	time.Sleep(time.Duration(50+c.pick(250)) * time.Millisecond)
	if c.chance(0.7) {
		select {
		case <-c.inTool:
		case <-time.After(time.Second):
		}
	}
	i := c.pick(len(c.replica))
	switch bot := c.replica[i].Load(); {
	case c.fault("pause", 0.08):
		bot.Signal(syscall.SIGSTOP)
		time.Sleep(1500 * time.Millisecond)
		bot.Signal(syscall.SIGCONT)
	case c.mutate == nil && c.fault("freeze of a caller", 0.02):
		c.freezeACaller()
	case c.fault("Redis kill", 2/float64(c.slowEvery)):
		c.Redis.Kill()
		c.Redis.Start()
	case c.standby != nil && c.due("Sentinel failover", 6):
		c.failOver()
	case c.restores && c.due("restore", 3):
		c.restore()
	case c.fault("SIGTERM", 0.05):
		bot.Signal(syscall.SIGTERM)
		if bot.Wait() != 0 {
			c.violate("SIGTERM gave a non-zero exit")
		}
		c.revive(i)
	case c.fault("kill", 1):
		bot.Kill()
		c.revive(i)
	}
}

// freezeACaller freezes one caller's changes for a moment.
func (c *chaos) freezeACaller() {
	scope := fmt.Sprint("caller:a", c.pick(chaosCallers))
	_, _ = c.as("U0P0").Command(rig.Incidents, "freeze", scope, "a drill")
	time.Sleep(500 * time.Millisecond)
	redistest.Eventually(c.T, "the freeze to end", func() bool {
		answer, _ := c.as("U0P0").Command(rig.Incidents, "unfreeze", scope)
		return strings.Contains(answer.String(), "approvals are not frozen")
	})
}

func (c *chaos) revive(i int) {
	for {
		if bot := c.TryStart("REDIS_URL=" + c.proxy.URL); bot.URL != "" {
			c.replica[i].Store(bot)
			return
		}
	}
}

// fault decides whether a fault happens now, and counts it.
func (c *chaos) fault(name string, p float64) bool {
	happens := c.stormy.Load() && c.chance(p)
	if happens {
		c.locked(func() { c.faults[name]++ })
	}
	return happens
}

// due reports whether a slow fault happens now: once after a given number of kills, and once more in each slowEvery.
func (c *chaos) due(name string, after int) (happens bool) {
	c.locked(func() { happens = c.faults["kill"] >= after+c.slowEvery*c.faults[name] })
	return happens && c.fault(name, 1)
}

// failOver kills the primary, waits for Sentinel to promote the replica, and brings the old primary back under it.
func (c *chaos) failOver() {
	redistest.SetDownAfter(c.T, c.sentinel, 1500*time.Millisecond)
	defer redistest.SetDownAfter(c.T, c.sentinel, time.Hour)
	c.Redis.Kill()
	redistest.Eventually(c.T, "a promotion", c.standby.Leads)
	c.Redis, c.standby = c.standby, c.Redis
	c.proxy.Aim(c.Redis)
	c.standby.Follow(c.Redis)
}

// restore takes a backup in the middle of a call, and restores it a moment later under the running bots.
func (c *chaos) restore() {
	c.upsets.Add(1)
	backup := c.Redis.Backup()
	time.Sleep(1500 * time.Millisecond)
	c.Redis.Restore(backup)
	for i := range c.replica {
		redistest.Eventually(c.T, "the bots to settle", func() bool { status, _ := c.replica[i].Load().Fetch("GET", "/readyz", ""); return status == 200 })
	}
	time.Sleep(time.Second) // until each has heard that it is settled
	c.upsets.Add(1)
}
