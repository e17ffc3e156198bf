package tritonclient

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"sync"

	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // registers itself
)

// gRPC finds compressors only in its global registry, and ships none for deflate.
func init() {
	if encoding.GetCompressor(string(Deflate)) == nil {
		encoding.RegisterCompressor(grpcDeflate{})
	}
}

type grpcDeflate struct{}

func (grpcDeflate) Name() string                                 { return string(Deflate) }
func (grpcDeflate) Compress(w io.Writer) (io.WriteCloser, error) { return Deflate.writer(w), nil }
func (grpcDeflate) Decompress(r io.Reader) (io.Reader, error)    { return zlib.NewReader(r) }

// A compressor takes most of a megabyte, so they are used again.
// To both transports, "deflate" means the zlib format.
var compressors = map[Compression]*sync.Pool{
	Gzip:    {New: func() any { return gzip.NewWriter(nil) }},
	Deflate: {New: func() any { return zlib.NewWriter(nil) }},
}

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// writer returns a compressor, to be closed once.
func (c Compression) writer(w io.Writer) io.WriteCloser {
	z := pooledWriter{compressors[c].Get().(compressor), compressors[c]}
	z.Reset(w)
	return z
}

type pooledWriter struct {
	compressor
	pool *sync.Pool
}

func (w pooledWriter) Close() error {
	defer w.pool.Put(w.compressor)
	return w.compressor.Close()
}
