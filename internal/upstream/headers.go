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

// From revision 2026-07-28 of MCP on, a call over HTTP repeats parts of its body in headers: the method, the tool's
// name, and each argument that the tool's schema marks with x-mcp-header. This file works those headers out. mastbot
// sends them with its own calls, and the gateway checks them on the calls that it receives.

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

// headerArgsIn lists the arguments of a JSON schema that must be repeated in headers. For example,
// {"properties": {"region": {"x-mcp-header": "Region"}}} gives the header Mcp-Param-Region, with the path ["region"].
// path is for the recursion, and is empty for a tool's whole schema.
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
// in that call, since the gateway may offer it under a prefix. A nil Tool gives only the headers that every call has.
func (t *Tool) Headers(name string, args json.RawMessage) http.Header {
	header := http.Header{MethodHeader: {"tools/call"}, NameHeader: {encodeHeader(name)}}
	if t == nil || t.headerArgs == nil {
		return header
	}
	decoded, _, _ := jsonval.Decode(args) // arguments that are not JSON have no values
	for _, arg := range t.headerArgs {
		value := decoded
		for _, key := range arg.path {
			object, _ := value.(jsonval.Object)
			value = object[key]
		}
		switch value.(type) {
		case string, bool, float64: // a missing argument, a null, a list or an object gets no header
			header.Set(arg.header, encodeHeader(jsonval.StringOrJSON(value)))
		}
	}
	return header
}

const encodedPrefix, encodedSuffix = "=?base64?", "?="

// needsEncoding matches a value that a header cannot hold, because it has a character outside printable ASCII or a
// space at either end. It also matches a value that would be taken for an encoded one.
var needsEncoding = regexp.MustCompile(`[^ -~]|^ | $|^=\?base64\?.*\?=$`)

// encodeHeader returns a value as it is, or in base64 if a header cannot hold it. "é" becomes "=?base64?w6k=?=".
func encodeHeader(value string) string {
	if needsEncoding.MatchString(value) {
		return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(value)) + encodedSuffix
	}
	return value
}

// DecodeHeader undoes encodeHeader. A value that is not validly encoded is returned as it is.
func DecodeHeader(value string) string {
	encoded, hasPrefix := strings.CutPrefix(value, encodedPrefix)
	encoded, hasSuffix := strings.CutSuffix(encoded, encodedSuffix)
	if decoded, err := base64.StdEncoding.DecodeString(encoded); hasPrefix && hasSuffix && err == nil {
		return string(decoded)
	}
	return value
}
