// Command relay passes an MCP server's tools on with the Go SDK, and does nothing else. The gateway is measured beside it.
// At /proxy it is Go's own reverse proxy, which reads no message, and so shows what a second HTTP exchange costs.
package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	ctx := context.Background()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "relay"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: os.Args[1]}, nil)
	if err != nil {
		log.Fatal(err)
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "relay"}, nil)
	for offered, err := range session.Tools(ctx, nil) {
		if err != nil {
			log.Fatal(err)
		}
		server.AddTool(offered, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return session.CallTool(ctx, &mcp.CallToolParams{Name: r.Params.Name, Arguments: r.Params.Arguments})
		})
	}
	listener, err := net.Listen("tcp", os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	target, err := url.Parse(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Print("relaying")
	http.Handle("/", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	http.Handle("/proxy", httputil.NewSingleHostReverseProxy(target))
	log.Fatal(http.Serve(listener, nil))
}
