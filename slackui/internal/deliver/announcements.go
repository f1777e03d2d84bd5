package deliver

import (
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// deliverAnnouncements says what concerns everyone, in the policy's channel.
func (s *sender) deliverAnnouncements() error {
	s.state.Root = outgoing.Place{Channel: s.Channel}
	for _, n := range s.out.Notices {
		if err := s.reply(render.Announcement(n.Record)...); err != nil {
			return err
		}
	}
	return nil
}
