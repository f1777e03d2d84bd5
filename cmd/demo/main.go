// Command demo is "mastbot demo" with no flags. Its model is scripted, so it leaves out the SDKs of OpenAI and
// Anthropic, and is much quicker to build.
package main

import (
	"fmt"
	"os"

	"github.com/mastbot/mastbot/internal/config/environ"
	"github.com/mastbot/mastbot/internal/demo"
)

func main() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, `demo: this takes no arguments; for --config and --port, run "go run ./cmd/mastbot demo"`)
		os.Exit(1)
	}
	if err := demo.Run(environ.UntilSignal(), demo.Options{Out: os.Stdout}); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}
