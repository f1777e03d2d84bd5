// Package slack holds the manifest of the Slack app.
package slack

import _ "embed"

// SocketMode is the manifest for a bot with no public address.
//
//go:embed socket-mode.yaml
var SocketMode string
