package gateway

import (
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// MetadataPath is where an MCP client looks for the issuer that people sign in with, as RFC 9728 has it.
const MetadataPath = "/.well-known/oauth-protected-resource"

// Metadata names the issuers of personal_tokens. It answers 404 if there are none.
func (g *Gateway) Metadata() http.Handler {
	metadata := &oauthex.ProtectedResourceMetadata{Resource: g.URL + "/mcp", ResourceName: "mastbot", BearerMethodsSupported: []string{"header"}}
	for _, name := range g.Policy.PersonalIssuers() {
		issuer := g.Policy.Issuers()[name]
		metadata.AuthorizationServers = append(metadata.AuthorizationServers, issuer.URL)
		metadata.ScopesSupported = append(metadata.ScopesSupported, issuer.Scopes...)
	}
	if metadata.AuthorizationServers == nil {
		return http.NotFoundHandler()
	}
	return auth.ProtectedResourceMetadataHandler(metadata)
}

// challenge is the WWW-Authenticate header of a 401.
func (g *Gateway) challenge() string {
	if len(g.Policy.PersonalIssuers()) == 0 {
		return "Bearer"
	}
	return fmt.Sprintf("Bearer resource_metadata=%q", g.URL+MetadataPath+"/mcp")
}
