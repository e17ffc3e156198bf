package tritonclient

import (
	"bytes"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/berth-gateway/berth/tritonclient/inference"
)

// A codecCase is the client's whole work on a request or a reply, but for the
// socket. A plain copy into or out of memory stands in for that.
type codecCase struct {
	name string
	run  func()
}

func codecCases(tb testing.TB, shape []int64) []codecCase {
	count := 1
	for _, dim := range shape {
		count *= int(dim)
	}
	data := make([]float32, count)
	for i := range data {
		data[i] = float32(i)
	}
	ready := make([]byte, 4*count+1024)
	request := func() *Request {
		return &Request{Model: "m", Inputs: []*Tensor{must(NewTensor("x", shape, data))}}
	}
	read := func(r *Result, err error) {
		if values, valuesErr := OutputValues[float32](r, "x"); err != nil || valuesErr != nil || values[count-1] != data[count-1] {
			tb.Fatal(err, valuesErr)
		}
	}

	js, tail := httpReply(request().Inputs)
	body, header := slices.Concat(js, tail), binaryHeader(len(js))
	receiveHTTP := func(buf []byte) {
		resp := &http.Response{Header: header, ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body))}
		read(readResult(resp, &Request{ReplyBuffer: buf}, len(body)))
	}
	frames := framesOf(must(proto.Marshal(grpcReply(request().Inputs))), 16<<10)
	receiveGRPC := func(buf []byte) {
		var msg inference.ModelInferResponse
		if err := (inferCodec{reply: buf}).Unmarshal(frames, &msg); err != nil {
			tb.Fatal(err)
		}
		read(decodeGRPC(&msg, notShared))
	}
	codec := inferCodec{buffers: new(bufferPool)}
	aligned := bytes.Clone(tail)
	return []codecCase{
		{"copy", func() { copy(ready, bytesOf(data)) }},
		{"encode/HTTP", func() {
			sent := requestBody{parts: must(inferExchange(request(), NoCompression)).body}
			must(io.ReadFull(sent.open(), ready[:sent.size()]))
		}},
		{"encode/gRPC", func() { must(codec.Marshal(must(encodeGRPC(request())))).Free() }},
		{"decode/HTTP", func() { receiveHTTP(ready) }},
		{"decode/gRPC", func() { receiveGRPC(ready) }},
		{"decode-in-place/HTTP", func() { read(decodeHTTP(js, aligned, notShared)) }},
		{"new-memory/copy", func() { tail = bytes.Clone(tail) }},
		{"new-memory/decode/HTTP", func() { receiveHTTP(nil) }},
		{"new-memory/decode/gRPC", func() { receiveGRPC(nil) }},
	}
}

func framesOf(wire []byte, size int) (frames mem.BufferSlice) {
	for frame := range slices.Chunk(wire, size) {
		frames = append(frames, mem.SliceBuffer(frame))
	}
	return frames
}

// BenchmarkImage reports each case as a multiple of a plain copy. The two take
// turns, so that a machine whose speed drifts still gives a steady ratio.
func BenchmarkImage(b *testing.B) {
	const turn = 50
	timeOf := func(c codecCase) float64 {
		start := time.Now()
		for range turn {
			c.run()
		}
		return float64(time.Since(start)) / turn
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	cases := codecCases(b, []int64{1, 3, 224, 224})
	for _, c := range cases {
		b.Run(c.name, func(b *testing.B) {
			var times, ratios []float64
			for b.Loop() {
				plain, own := timeOf(cases[0]), timeOf(c)
				times, ratios = append(times, own), append(ratios, own/plain)
			}
			b.ReportMetric(median(times), "ns/op")
			b.ReportMetric(median(ratios), "copies/op")
			b.ReportMetric(testing.AllocsPerRun(turn, c.run), "allocations/op")
		})
	}
}

func TestAllocationsDoNotGrowWithTheTensor(t *testing.T) {
	small, large := codecCases(t, []int64{1, 3, 64, 64}), codecCases(t, []int64{1, 3, 512, 512})
	for i, c := range small {
		const slack = 2 // a pool may drop its buffer
		if few, many := testing.AllocsPerRun(10, c.run), testing.AllocsPerRun(10, large[i].run); many > few+slack {
			t.Errorf("%s: %v allocations, but %v for 64 times the data", c.name, few, many)
		}
	}
}

// Without a ReplyBuffer, new memory is nearly the whole cost of decoding.
func TestAReplyTakesItsMemoryOnceOrNotAtAll(t *testing.T) {
	const size = 4 * 3 * 512 * 512
	once := allocated(func() { runtime.KeepAlive(slices.Grow([]byte(nil), size)) }) // the race detector doubles it
	for _, c := range codecCases(t, []int64{1, 3, 512, 512}) {
		most := uint64(size / 10)
		switch {
		case strings.HasPrefix(c.name, "new-memory/decode"):
			most += once
		case !strings.HasPrefix(c.name, "decode"):
			continue
		}
		if spent := allocated(c.run); spent > most {
			t.Errorf("%s: allocated %d bytes for a tensor of %d", c.name, spent, size)
		}
	}
}
