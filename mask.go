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

// maskedLogger masks what is logged: an error may quote anything.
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
		masked.AddAttrs(h.attr(a))
		return true
	})
	return h.Handler.Handle(ctx, masked)
}

func (h maskingHandler) attr(a slog.Attr) slog.Attr {
	if text := a.Value.String(); h.mask.Text(text) != text {
		a.Value = slog.StringValue(h.mask.Text(text))
	}
	return a
}

func (h maskingHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for i, a := range attrs {
		attrs[i] = h.attr(a)
	}
	return maskingHandler{h.Handler.WithAttrs(attrs), h.mask}
}

func (h maskingHandler) WithGroup(name string) slog.Handler {
	return maskingHandler{h.Handler.WithGroup(name), h.mask}
}
