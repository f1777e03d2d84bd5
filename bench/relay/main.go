// Command relay is the baseline for the gateway's benchmark in bench/gateway_test.go.
//
//	relay SERVER_URL LISTEN_ADDRESS
//
// At / it passes an MCP server's tools on with the Go SDK, and does nothing else. At /proxy it is Go's own reverse
// proxy, which reads no message, and so shows what a second HTTP exchange costs.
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
	serverURL, listenAddress := os.Args[1], os.Args[2]
	client := mcp.NewClient(&mcp.Implementation{Name: "relay"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: serverURL}, nil)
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
	listener, err := net.Listen("tcp", listenAddress)
	if err != nil {
		log.Fatal(err)
	}
	target, err := url.Parse(serverURL)
	if err != nil {
		log.Fatal(err)
	}
	log.Print("relaying") // the benchmark waits for this line
	getServer := func(*http.Request) *mcp.Server { return server }
	http.Handle("/", mcp.NewStreamableHTTPHandler(getServer, &mcp.StreamableHTTPOptions{Stateless: true}))
	http.Handle("/proxy", httputil.NewSingleHostReverseProxy(target))
	log.Fatal(http.Serve(listener, nil))
}
