#!/usr/bin/env bash
# Runs the incident in README.md on loopback, installing what it needs under .tools/.
set -euo pipefail
cd "$(dirname "$0")/../.."
source .ci/tools
install_redis
install_mcp_servers
install_kubernetes
MASTBOT_TEST_STRICT=1 go test -count=1 -v -run 'TestKubernetes' ./e2e
