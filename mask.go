package mastbot

import (
	"context"
	"log/slog"

	"github.com/mastbot/mastbot/approval"
)

// mask knows the bot's own credentials.
func (cfg Config) mask() approval.Mask {
	return approval.Mask{}.Knowing(cfg.Slack.BotToken, cfg.Slack.AppToken, cfg.Slack.SigningSecret, cfg.APIToken).Knowing(cfg.Secrets...).Learn(cfg.Redis.URL)
}

// maskedLogger masks the errors that are logged, which may quote anything.
func maskedLogger(log *slog.Logger, mask approval.Mask) *slog.Logger {
	return slog.New(maskingHandler{log.Handler(), mask})
}

type maskingHandler struct {
	slog.Handler
	mask approval.Mask
}

func (h maskingHandler) Handle(ctx context.Context, record slog.Record) error {
	masked := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	record.Attrs(func(a slog.Attr) bool {
		if a.Key == "error" {
			a.Value = slog.StringValue(h.mask.Text(a.Value.String()))
		}
		masked.AddAttrs(a)
		return true
	})
	return h.Handler.Handle(ctx, masked)
}
