package slackui

import (
	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// deliverAnnouncements says what concerns everyone, in the policy's channel.
func (c *sender) deliverAnnouncements() error {
	c.state.Root = outgoing.Place{Channel: c.ui.channel}
	for _, n := range c.out.Notices {
		if err := c.reply(announcement(n.Record)...); err != nil {
			return err
		}
	}
	return nil
}

func announcement(record *approval.Record) []message {
	if record == nil {
		return nil
	}
	switch record.Event {
	case approval.EventFrozen:
		return []message{says("🧊 Approvals are *frozen*, by "+person(record.Actor)+". No call starts until they are unfrozen.", quote("", record.Note, 600)...)}
	case approval.EventUnfrozen:
		return []message{says("☀️ Approvals are *unfrozen*, by " + person(record.Actor) + ".")}
	case approval.EventRewound:
		return []message{says("⚠️ *Redis lost recent data,* as after a restore or a failover. Every open request has ended unknown, " +
			"and the latest messages and cards may be forgotten. Check what has run before you ask again.")}
	}
	return []message{unreadableReport(record)}
}
