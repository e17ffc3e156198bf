package tritonclient

import (
	"compress/gzip"
	"compress/zlib"
	"io"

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

// writer returns a compressor. To both transports, "deflate" means the zlib format.
func (c Compression) writer(w io.Writer) io.WriteCloser {
	if c == Gzip {
		return gzip.NewWriter(w)
	}
	return zlib.NewWriter(w)
}
