package mastbot

import (
	"context"
	"log/slog"

	"github.com/mastbot/mastbot/internal/text/mask"
)

// mask returns a Mask that hides the bot's own credentials and Config.Secrets.
func (cfg Config) mask() mask.Mask {
	return mask.Mask{}.Knowing(cfg.Slack.BotToken, cfg.Slack.AppToken, cfg.Slack.SigningSecret, cfg.APIToken, cfg.Redis.Key).Knowing(cfg.Secrets...).Learn(cfg.Redis.URL)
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
		masked.AddAttrs(h.attr(a))
		return true
	})
	return h.Handler.Handle(ctx, masked)
}

func (h maskingHandler) attr(a slog.Attr) slog.Attr {
	text := a.Value.String()
	if masked := h.secrets.Text(text); masked != text {
		a.Value = slog.StringValue(masked)
	}
	return a
}

func (h maskingHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for i, a := range attrs {
		attrs[i] = h.attr(a)
	}
	return maskingHandler{h.Handler.WithAttrs(attrs), h.secrets}
}

func (h maskingHandler) WithGroup(name string) slog.Handler {
	return maskingHandler{h.Handler.WithGroup(name), h.secrets}
}
