package deliver

import (
	"errors"

	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// deliverAnnouncements says what concerns everyone, in the policy's channel. It then has the cards show
// what is frozen.
func (s *sender) deliverAnnouncements() error {
	s.state.Root = outgoing.Place{Channel: s.Channel}
	freezes, err := requests.ReadFreezes(s.ctx, s.Store)
	if err != nil {
		return err
	}
	for _, n := range s.out.Notices {
		messages := render.Announcement(n.Record, freezes.Words())
		if n.Kind == outgoing.Checkpoint {
			messages = []render.Message{render.CheckpointNotice(n.Text)}
		}
		if err := s.reply(messages...); err != nil {
			return errors.Join(s.Requests.ShowFreezes(s.ctx), err)
		}
	}
	return s.Requests.ShowFreezes(s.ctx) // the job stays until this has worked
}
