package h2

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/metadata"
)

const (
	contentType = "application/grpc"
	// binarySuffix marks a key whose values travel in base64.
	binarySuffix = "-bin"
)

// isMetadata reports whether a field is the application's, and not HTTP's or gRPC's own.
func isMetadata(name string) bool {
	switch name {
	case "content-type", "content-length", "te", "host", "user-agent", "accept-encoding":
		return false
	}
	return !strings.HasPrefix(name, ":") && !strings.HasPrefix(name, "grpc-") || name == "grpc-trace-bin"
}

// metadataOf returns the application's fields, or nil if there are none.
func metadataOf(fields []hpack.HeaderField) (md metadata.MD, err error) {
	for _, f := range fields {
		if !isMetadata(f.Name) {
			continue
		}
		if strings.HasSuffix(f.Name, binarySuffix) {
			value, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(f.Value, "="))
			if err != nil {
				return nil, fmt.Errorf("the value of the metadata key '%.100s' is not in base64", f.Name)
			}
			f.Value = string(value)
		}
		if md == nil {
			md = metadata.MD{}
		}
		md[f.Name] = append(md[f.Name], f.Value)
	}
	return md, nil
}

// metadata encodes the application's fields for the next call of headers. It leaves out a value that none can have.
func (o *output) metadata(md metadata.MD) {
	for key, values := range md {
		if !isMetadata(key) {
			continue
		}
		for _, value := range values {
			if strings.HasSuffix(key, binarySuffix) {
				value = base64.RawStdEncoding.EncodeToString([]byte(value))
			}
			if httpguts.ValidHeaderFieldValue(value) {
				o.field(key, value)
			}
		}
	}
}

// escape returns a status's text as grpc-message has it.
func escape(text string) string {
	const hex = "0123456789ABCDEF"
	var escaped strings.Builder
	for _, c := range []byte(strings.ToValidUTF8(text, "\uFFFD")) {
		if c < ' ' || c > '~' || c == '%' {
			escaped.Write([]byte{'%', hex[c>>4], hex[c&15]})
		} else {
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}

// unescape keeps a text that is badly escaped, as gRPC asks.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// valueOf returns the first value of a field, or "".
func valueOf(fields []hpack.HeaderField, name string) string {
	for _, f := range fields {
		if f.Name == name {
			return f.Value
		}
	}
	return ""
}
