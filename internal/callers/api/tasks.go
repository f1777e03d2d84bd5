package api

import (
	"strings"

	"github.com/mastbot/mastbot/internal/agent/alerts"
	"github.com/mastbot/mastbot/internal/text/slackid"
)

// opened is the reply to a task or an alert. ID names its conversation, and is "" for an alert that has none.
type opened struct {
	ID string `json:"id,omitempty"`
}

func (c Config) startTask(in incoming) (any, error) {
	var task struct{ Text, Channel, Key string }
	switch err := in.decode(&task, `"text", and optionally "channel" and "key", all strings`); {
	case err != nil:
		return nil, err
	case strings.TrimSpace(task.Text) == "":
		return nil, badRequest(`"text" is required`)
	case task.Channel != "" && !slackid.IsChannel(task.Channel):
		return nil, badRequest(`"channel" must be a channel's ID, such as C0123456789, not its name`)
	}
	id, err := c.Intake.StartTask(in.Context(), task.Text, task.Channel, task.Key)
	return opened{id}, err
}

func (c Config) task(in incoming) (any, error) {
	return c.Intake.Task(in.Context(), in.PathValue("id"))
}

func (c Config) alert(in incoming) (any, error) {
	group, err := alerts.Parse(in.body)
	if err != nil {
		return nil, badRequest(err.Error())
	}
	id, err := c.Alerts.Receive(in.Context(), group)
	return opened{id}, err
}
