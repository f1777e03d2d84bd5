// Command demo is "mastbot demo" with no flags. Its model is scripted, so it
// leaves out the SDKs of OpenAI and Anthropic, and is much quicker to build.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/mastbot/mastbot/internal/demo"
)

func main() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, `demo: this takes no arguments; for --config and --port, run "go run ./cmd/mastbot demo"`)
		os.Exit(1)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	if err := demo.Run(ctx, demo.Options{Out: os.Stdout, Log: log}); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}
