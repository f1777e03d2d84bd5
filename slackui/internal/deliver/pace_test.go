package deliver

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mastbot/mastbot/internal/work/outgoing"
)

func TestWhoSendsFirstWhileSlackIsLimited(t *testing.T) {
	// A capital is a caller's card. The others are a freeze, a person's card, a person's thread and a reply.
	ranks := map[rune]rank{'f': announcement, 'p': personsCard, 't': personsThread, 'r': otherReply}
	for arrivals, want := range map[string]string{
		"AAAABBC":    "ABCABAA",
		"rAtpf":      "fptAr",
		"rrAAAAAAAp": "pAAAAAAArr",
	} {
		synctest.Test(t, func(t *testing.T) {
			var p pacer
			p.block("C1", time.Second)
			p.block("C1", 0)
			p.limited["C1"].burst = 0
			start := time.Now()
			sent := make(chan string, len(arrivals))
			var threads sync.WaitGroup
			for i, letter := range arrivals {
				c := ticket{thread: outgoing.Thread(fmt.Sprint(i)), rank: callersCard, owner: string(letter)}
				if other, isOther := ranks[letter]; isOther {
					c.rank = other
				}
				threads.Go(func() {
					for err := p.admit("C1", c); err != nil; err = p.admit("C1", c) {
						wait, _ := errors.AsType[tooSoon](err)
						time.Sleep(time.Duration(wait))
					}
					sent <- string(letter)
				})
				synctest.Wait()
			}
			if err := p.admit("C2", ticket{}); err != nil {
				t.Errorf("another channel waits: %v", err)
			}
			threads.Wait()
			var got strings.Builder
			for range arrivals {
				got.WriteString(<-sent)
			}
			took := time.Since(start) - time.Second
			if gaps := time.Duration(len(arrivals)-1) * paceGap; got.String() != want || took < gaps || took > gaps+paceGap {
				t.Errorf("%s were sent as %s in %s, want %s", arrivals, &got, took, want)
			}
		})
	}
}

func TestAThreadThatDoesNotComeBackHoldsNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pacer
		p.block("C1", time.Second)
		_ = p.admit("C1", ticket{thread: "gone", rank: personsCard})
		time.Sleep(time.Second + 2*paceLeeway)
		if err := p.admit("C1", ticket{thread: "next", rank: otherReply}); err != nil {
			t.Error(err)
		}
	})
}

func TestAReplyDoesNotWaitForEverBehindCards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pacer
		p.block("C1", time.Second)
		for i := range 100 {
			_ = p.admit("C1", ticket{thread: outgoing.Thread(fmt.Sprint(i)), rank: callersCard, owner: "a"})
		}
		start := time.Now()
		for p.admit("C1", ticket{thread: "reply", rank: otherReply}) != nil {
			time.Sleep(paceGap)
			waiting := p.limited["C1"].waiting
			for _, w := range waiting {
				w.returnsAt = time.Now()
			}
			if waiting[0].thread != "reply" {
				_ = p.admit("C1", waiting[0].ticket)
			}
		}
		if waited := time.Since(start); waited > time.Minute {
			t.Errorf("it waited %s", waited)
		}
	})
}
