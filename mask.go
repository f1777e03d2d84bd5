package mastbot

import (
	"context"
	"log/slog"

	"github.com/mastbot/mastbot/internal/text/mask"
)

// This file keeps the bot's own credentials, and any other secret that a Mask recognises, out of its log.

// mask returns a Mask that hides the bot's own credentials and Config.Secrets.
func (cfg Config) mask() mask.Mask {
	sealingKey := cfg.Redis.Key
	secrets := mask.Mask{}.WithSecrets(cfg.Slack.BotToken, cfg.Slack.AppToken, cfg.Slack.SigningSecret, cfg.APIToken, sealingKey)
	secrets = secrets.WithSecrets(cfg.Secrets...)
	return secrets.Learn(cfg.Redis.URL) // only the password in the URL is secret
}

// maskedLogger masks the attributes of each record, since an error may quote anything. It does not mask the message.
func maskedLogger(log *slog.Logger, secrets mask.Mask) *slog.Logger {
	return slog.New(maskingHandler{log.Handler(), secrets})
}

type maskingHandler struct {
	slog.Handler
	secrets mask.Mask
}

func (h maskingHandler) Handle(ctx context.Context, record slog.Record) error {
	masked := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	record.Attrs(func(a slog.Attr) bool {
		masked.AddAttrs(h.maskAttr(a))
		return true
	})
	return h.Handler.Handle(ctx, masked)
}

// maskAttr returns an attribute unchanged if it holds no secret. Otherwise its value becomes masked text.
func (h maskingHandler) maskAttr(a slog.Attr) slog.Attr {
	text := a.Value.String()
	if masked := h.secrets.Text(text); masked != text {
		a.Value = slog.StringValue(masked)
	}
	return a
}

func (h maskingHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for i, a := range attrs {
		attrs[i] = h.maskAttr(a)
	}
	return maskingHandler{h.Handler.WithAttrs(attrs), h.secrets}
}

func (h maskingHandler) WithGroup(name string) slog.Handler {
	return maskingHandler{h.Handler.WithGroup(name), h.secrets}
}
