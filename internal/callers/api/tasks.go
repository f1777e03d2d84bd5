package api

import (
	"strings"

	"github.com/mastbot/mastbot/internal/agent/alerts"
	"github.com/mastbot/mastbot/internal/text/slackid"
)

// This file holds the operations of /v1 that give work to the hosted agent over HTTP: a task in words, or a
// notification from Alertmanager. They take the operator's token, MASTBOT_API_TOKEN, which is checked before a handler
// runs.

// opened is the reply to a task or an alert. ID names its conversation, and is "" for an alert that has none.
type opened struct {
	ID string `json:"id,omitempty"`
}

// startTask answers POST /v1/tasks. It stores the task for the agent, and does not wait for the agent's answer.
// Its thread goes in "channel", or else in the policy's. Tasks with the same "key" are one task, so a retry is safe.
func (c Config) startTask(in incoming) (any, error) {
	var task struct{ Text, Channel, Key string }
	const wanted = `"text", and optionally "channel" and "key", all strings` // for the error, if the body does not fit
	err := in.decode(&task, wanted)
	switch {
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

// showTask answers GET /v1/tasks/ID with how far the task has got.
func (c Config) showTask(in incoming) (any, error) {
	return c.Intake.Task(in.Context(), in.PathValue("id"))
}

// receiveAlerts answers POST /v1/alertmanager, whose body is one group of alerts.
func (c Config) receiveAlerts(in incoming) (any, error) {
	group, err := alerts.Parse(in.body)
	if err != nil {
		return nil, badRequest(err.Error())
	}
	id, err := c.Alerts.Receive(in.Context(), group)
	return opened{id}, err
}
