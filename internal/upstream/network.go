package upstream

import "os"

// networkVariables are the settings for proxies and certificates that programs usually read.
var networkVariables = []string{
	"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
}

// NetworkVariablesNotIn lists this process's settings for proxies and certificates that a child with env would not get.
func NetworkVariablesNotIn(env map[string]string) (names []string) {
	for _, name := range networkVariables {
		if _, given := env[name]; !given && os.Getenv(name) != "" {
			names = append(names, name)
		}
	}
	return names
}
