package tritonclient

import (
	"crypto/tls"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc"
)

// An Option configures a client. Every [CallOption] is one too, and then applies to all calls.
type Option interface{ applyClient(*clientOptions) }

type clientOptions struct {
	tls         *tls.Config
	httpClient  *http.Client
	conn        grpc.ClientConnInterface
	dialOptions []grpc.DialOption
	maxMessage  int
	defaults    []CallOption
}

type clientOption func(*clientOptions)

func (f clientOption) applyClient(o *clientOptions) { f(o) }

func newClientOptions(opts []Option) (clientOptions, error) {
	o := clientOptions{maxMessage: messageLimit}
	for _, opt := range opts {
		opt.applyClient(&o)
	}
	switch {
	case o.maxMessage <= 0:
		return o, badInput("WithMaxMessageSize needs a size above 0")
	case o.tls != nil && (o.httpClient != nil || o.conn != nil):
		return o, badInput("WithTLS has no effect on your own client or connection: set TLS there")
	}
	return o, nil
}

// WithTLS connects over TLS. For mutual TLS, set the config's Certificates.
// A nil config is the same as no option.
func WithTLS(config *tls.Config) Option {
	return clientOption(func(o *clientOptions) { o.tls = config.Clone() })
}

// WithHTTPClient makes [NewHTTP] send through client, which Close leaves open.
func WithHTTPClient(client *http.Client) Option {
	return clientOption(func(o *clientOptions) { o.httpClient = client })
}

// WithConn makes [NewGRPC] send through conn, which Close leaves open. The address is then ignored.
func WithConn(conn grpc.ClientConnInterface) Option {
	return clientOption(func(o *clientOptions) { o.conn = conn })
}

// WithDialOptions adds to the options with which [NewGRPC] connects.
func WithDialOptions(opts ...grpc.DialOption) Option {
	return clientOption(func(o *clientOptions) { o.dialOptions = append(o.dialOptions, opts...) })
}

// WithMaxMessageSize refuses replies of more than so many bytes, once
// decompressed. The default is Triton's limit of 2 GiB.
func WithMaxMessageSize(bytes int) Option {
	return clientOption(func(o *clientOptions) { o.maxMessage = bytes })
}

// A CallOption configures one call of any kind. It is also an [Option], a
// [LoadOption], an [UnloadOption] and an [IndexOption].
type CallOption func(*callOptions)

type callOptions struct {
	header      http.Header
	query       url.Values
	compression Compression

	config     *ModelConfig
	files      map[string][]byte
	dependents bool
	readyOnly  bool
}

func (f CallOption) applyClient(o *clientOptions) { o.defaults = append(o.defaults, f) }
func (f CallOption) applyCall(o *callOptions)     { f(o) }
func (CallOption) load()                          {}
func (CallOption) unload()                        {}
func (CallOption) index()                         {}

type callApplier interface{ applyCall(*callOptions) }

// resolve applies a call's options over the client's.
func resolve[O callApplier](defaults []CallOption, opts []O) *callOptions {
	o := new(callOptions)
	for _, opt := range defaults {
		opt(o)
	}
	for _, opt := range opts {
		opt.applyCall(o)
	}
	return o
}

// WithHeader sets an HTTP header, or gRPC metadata. It replaces earlier values of the key.
func WithHeader(key string, values ...string) CallOption {
	values = slices.Clone(values)
	return func(o *callOptions) {
		if o.header == nil {
			o.header = http.Header{}
		}
		o.header[http.CanonicalHeaderKey(key)] = values
	}
}

// WithQuery sets a query parameter. gRPC has none, and ignores it.
func WithQuery(key string, values ...string) CallOption {
	values = slices.Clone(values)
	return func(o *callOptions) {
		if o.query == nil {
			o.query = url.Values{}
		}
		o.query[key] = values
	}
}

// A Compression is a way to compress inference traffic.
type Compression string

// The compressions that Triton knows.
const (
	NoCompression Compression = ""
	Gzip          Compression = "gzip"
	Deflate       Compression = "deflate"
)

// WithCompression compresses inference requests, and accepts replies compressed
// likewise. Other calls ignore it, because Triton refuses it there.
func WithCompression(c Compression) CallOption {
	return func(o *callOptions) { o.compression = c }
}

// A LoadOption configures LoadModel.
type LoadOption interface {
	callApplier
	load()
}

// An UnloadOption configures UnloadModel.
type UnloadOption interface {
	callApplier
	unload()
}

// An IndexOption configures GetModelRepositoryIndex.
type IndexOption interface {
	callApplier
	index()
}

// WithConfig loads the model with config in place of its config.pbtxt; nothing
// is merged. A nil config is the same as no option.
func WithConfig(config *ModelConfig) LoadOption {
	return CallOption(func(o *callOptions) { o.config = config })
}

// WithFile uploads a file, at a path such as "1/model.onnx". The uploaded files
// replace the model's whole directory, so they need [WithConfig] too.
func WithFile(path string, content []byte) LoadOption {
	return CallOption(func(o *callOptions) {
		if o.files == nil {
			o.files = map[string][]byte{}
		}
		o.files["file:"+strings.TrimPrefix(path, "file:")] = content
	})
}

// WithDependents also unloads the models that were loaded only as parts of this ensemble.
func WithDependents() UnloadOption {
	return CallOption(func(o *callOptions) { o.dependents = true })
}

// WithReadyOnly lists only the models that are ready.
func WithReadyOnly() IndexOption {
	return CallOption(func(o *callOptions) { o.readyOnly = true })
}

// override returns the config of a load as JSON, or "" if it has none.
func (o *callOptions) override() (string, error) {
	if o.config == nil {
		if len(o.files) > 0 {
			return "", badInput("uploaded files need a config: add WithConfig")
		}
		return "", nil
	}
	data, err := json.Marshal(o.config)
	return string(data), err
}
