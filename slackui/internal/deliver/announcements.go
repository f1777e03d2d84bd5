package deliver

import (
	"errors"

	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// deliverAnnouncements posts what concerns everyone in the policy's channel: a freeze, its end, a loss of data, or a
// checkpoint of the audit log. It then has each pending card show which freeze covers it, even if a post has failed.
func (s *sender) deliverAnnouncements() error {
	s.state.Root = outgoing.Location{Channel: s.Channel} // With no timestamp, messages go to the top of the channel.
	freezes, err := requests.ReadFreezes(s.ctx, s.Store)
	if err != nil {
		return err
	}
	stillFrozen := freezes.Words() // for a post that says that another freeze has ended
	for _, n := range s.batch.Notices {
		messages := render.Announcement(n.Record, stillFrozen)
		if n.Kind == outgoing.Checkpoint { // It has a text, where the other notices have an audit record.
			messages = []render.Message{render.CheckpointNotice(n.Text)}
		}
		if err := s.postAndDequeue(messages...); err != nil {
			return errors.Join(s.Requests.ShowFreezes(s.ctx), err)
		}
	}
	return s.Requests.ShowFreezes(s.ctx)
}
