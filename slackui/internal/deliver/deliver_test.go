package deliver

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/work/outgoing"
)

func TestThePacerSpacesOnlyWhatWasLimited(t *testing.T) {
	var p pacer
	p.block("C1", time.Minute)
	var last time.Duration
	for i := range paceBurst + 11 {
		wait, _ := errors.AsType[tooSoon](p.admit("C1", outgoing.Thread(fmt.Sprint(i)), true))
		last = time.Duration(wait)
	}
	if err := p.admit("C2", "0", true); err != nil || last.Round(10*time.Second) != (time.Minute+10*paceGap).Round(10*time.Second) {
		t.Fatalf("the last thread waits %s, and another channel %v", last, err)
	}
}
