package upstream

import "os"

// networkVariables are the settings for proxies and certificates that programs usually read.
var networkVariables = []string{
	"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
}

// NetworkVariablesNotIn lists the variables for proxies and certificates that this process has, and that env lacks.
// env is the Env of a server that runs as a child process. Such a child does not inherit these variables, so the
// commands that write and check a configuration point them out.
func NetworkVariablesNotIn(env map[string]string) (names []string) {
	for _, name := range networkVariables {
		if _, given := env[name]; !given && os.Getenv(name) != "" {
			names = append(names, name)
		}
	}
	return names
}
