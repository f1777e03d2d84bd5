package upstream

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// The headers of MCP's HTTP transport.
const (
	VersionHeader = "Mcp-Protocol-Version"
	MethodHeader  = "Mcp-Method"
	NameHeader    = "Mcp-Name"
	sessionHeader = "Mcp-Session-Id"
)

// headerArg is an argument that a call must repeat in a header, since its schema has x-mcp-header.
type headerArg struct {
	header string
	path   []string // the keys that lead to the argument
}

// headerArgsIn lists the arguments of a schema, which is at path, that must be repeated in HTTP headers.
func headerArgsIn(schema any, path ...string) (all []headerArg) {
	node, _ := schema.(jsonval.Object)
	if name, _ := node["x-mcp-header"].(string); name != "" {
		all = append(all, headerArg{"Mcp-Param-" + name, slices.Clone(path)})
	}
	for key, child := range jsonval.Children(node["properties"]) {
		all = append(all, headerArgsIn(child, append(path, key)...)...)
	}
	return all
}

// MirrorsArguments reports whether the headers of a call depend on its arguments.
func (t *Tool) MirrorsArguments() bool { return t.headerArgs != nil }

// Headers returns the headers that a call must have from revision 2026-07-28 on. name is what the tool is called
// in that call. A nil Tool gives only those that every call has.
func (t *Tool) Headers(name string, args json.RawMessage) http.Header {
	header := http.Header{MethodHeader: {"tools/call"}, NameHeader: {encodeHeader(name)}}
	if t == nil || t.headerArgs == nil {
		return header
	}
	decoded, _, _ := jsonval.Decode(args) // arguments that are not JSON have no values
	for _, m := range t.headerArgs {
		value := decoded
		for _, key := range m.path {
			object, _ := value.(jsonval.Object)
			value = object[key]
		}
		switch value.(type) {
		case string, bool, float64:
			header.Set(m.header, encodeHeader(jsonval.Text(value)))
		}
	}
	return header
}

const encodedPrefix, encodedSuffix = "=?base64?", "?="

// needsEncoding fits a value that a header cannot hold as it is, or that would be taken for an encoded one.
var needsEncoding = regexp.MustCompile(`[^ -~]|^ | $|^=\?base64\?.*\?=$`)

func encodeHeader(value string) string {
	if needsEncoding.MatchString(value) {
		return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(value)) + encodedSuffix
	}
	return value
}

// DecodeHeader returns the value that one of MCP's headers stands for.
func DecodeHeader(value string) string {
	encoded, hasPrefix := strings.CutPrefix(value, encodedPrefix)
	encoded, hasSuffix := strings.CutSuffix(encoded, encodedSuffix)
	if decoded, err := base64.StdEncoding.DecodeString(encoded); hasPrefix && hasSuffix && err == nil {
		return string(decoded)
	}
	return value
}
