package gateway

import (
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// This file tells an MCP client that has no token where its user can get one, by signing in with OAuth.

// MetadataPath is where an MCP client looks for the issuer that people sign in with, as RFC 9728 has it.
const MetadataPath = "/.well-known/oauth-protected-resource"

// Metadata returns the handler for MetadataPath. It lists the issuers that the configuration's personal_tokens name,
// and answers 404 if there are none.
func (g *Gateway) Metadata() http.Handler {
	metadata := &oauthex.ProtectedResourceMetadata{
		Resource:               g.URL + "/mcp",
		ResourceName:           "mastbot",
		BearerMethodsSupported: []string{"header"},
	}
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

// challenge returns the WWW-Authenticate header of a 401. It points to the metadata, if there is any.
func (g *Gateway) challenge() string {
	if len(g.Policy.PersonalIssuers()) == 0 {
		return "Bearer"
	}
	// RFC 9728 puts the resource's own path, /mcp, after the well-known one. Metadata is served there too.
	return fmt.Sprintf("Bearer resource_metadata=%q", g.URL+MetadataPath+"/mcp")
}
