package e2e

import (
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

func TestAStopInADirectMessageReachesPastALaterMessage(t *testing.T) {
	w, _ := start(t, rig.Options{})
	say := func(text string) rig.Message { return post(w, ana, rig.Message{Channel: slacksim.DM(ana), Text: text}) }
	first := say(w.Model.Plan(scale(0)))
	card := w.Card(1)
	w.Reply(say("no wait "+w.Model.Plan(rig.Say("Waiting."))), "Waiting.")
	say("`stop`")
	w.Whisper(ana, "Stopping.")
	w.Reply(first, "*Stopped* by ana")
	w.Shows(card, "*withdrawn*")
	w.Ran()
}
