package tritonclient

import (
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/berth-gateway/berth/tritonclient/inference"
)

// allocated returns the bytes of memory that run asks for.
func allocated(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// refuses checks that read fails with the text, having allocated little.
func refuses(t *testing.T, want string, read func() (*Result, error)) {
	t.Helper()
	var result *Result
	var err error
	spent := allocated(func() { result, err = read() })
	if result != nil || err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, %v; want an error with %q", result, err, want)
	}
	if spent > 16<<20 {
		t.Errorf("%q: allocated %d bytes", want, spent)
	}
}

func TestLyingHTTPReplies(t *testing.T) {
	for _, tc := range []struct{ output, tail, want string }{
		{`"datatype":"FP32","shape":[2],"parameters":{"binary_data_size":8}`, "1234", "claims 8 bytes, but 4 are left"},
		{`"datatype":"FP32","shape":[2],"parameters":{"binary_data_size":4}`, "1234", "needs 8 bytes, but there are 4"},
		{`"datatype":"FP32","shape":[1],"parameters":{"binary_data_size":4}`, "12345", "1 bytes belong to no output"},
		{`"datatype":"FP32","shape":[1],"parameters":{"binary_data_size":-4}`, "", "claims -4 bytes"},
		{`"datatype":"FP32","shape":[1]`, "", "needs 4 bytes, but there are 0"},
		{`"datatype":"FP32","shape":[4294967296,4294967296],"data":[]`, "", "overflows"},
		{`"datatype":"FP32","shape":[-1],"data":[]`, "", "negative"},
		{`"datatype":"FP64","shape":[200000000],"data":[1]`, "", "but there are 8"},
		{`"datatype":"BYTES","shape":[200000000],"data":["a"]`, "", "ends within element 2"},
		{`"datatype":"BYTES","shape":[1],"parameters":{"binary_data_size":5}`, "\xff\xff\xff\xffa", "ends within element 1"},
		{`"datatype":"BYTES","shape":[1],"parameters":{"binary_data_size":5}`, "\x00\x00\x00\x00a", "1 bytes are left"},
		{`"datatype":"INT8","shape":[1],"data":[128]`, "", "out of range"},
		{`"datatype":"INT8","shape":[1],"data":["1"]`, "", "expected a number"},
		{`"datatype":"INT8","shape":[1],"data":[1],"parameters":{"binary_data_size":1}`, "1", "both JSON and binary"},
		{`"datatype":"INT8","shape":[1],"data":` + strings.Repeat("[", 1e6), "", "less nesting"},
		{`"shape":[0],"data":[]`, "", "no datatype"},
	} {
		js := `{"model_name":"m","outputs":[{"name":"x",` + tc.output + `}]}`
		refuses(t, tc.want, func() (*Result, error) { return readHTTP(binaryHeader(len(js)), []byte(js+tc.tail), -1, nil) })
	}
	refuses(t, "but the body has 2 bytes", func() (*Result, error) { return readHTTP(binaryHeader(math.MaxInt32), []byte("{}"), 2, nil) })
	refuses(t, `is "-1"`, func() (*Result, error) { return readHTTP(binaryHeader(-1), []byte("{}"), 2, nil) })
	refuses(t, "names no model", func() (*Result, error) { return readHTTP(nil, []byte("{}"), math.MaxInt32, nil) })
	refuses(t, "larger than", func() (*Result, error) { return readHTTP(nil, []byte("{}"), math.MaxInt64, nil) })
}

func TestLyingGRPCReplies(t *testing.T) {
	for want, spoil := range map[string]func(*inference.ModelInferResponse){
		"raw contents for 0":    func(m *inference.ModelInferResponse) { m.RawOutputContents = nil },
		"it has 0 outputs":      func(m *inference.ModelInferResponse) { m.Outputs = nil },
		"but there are 3":       func(m *inference.ModelInferResponse) { m.RawOutputContents[0] = []byte("123") },
		"but there are 0":       func(m *inference.ModelInferResponse) { m.RawOutputContents[0] = nil },
		"overflows":             func(m *inference.ModelInferResponse) { m.Outputs[0].Shape = []int64{1 << 62, 4} },
		"ends within element 1": func(m *inference.ModelInferResponse) { m.Outputs[0].Datatype = "BYTES" },
	} {
		msg := grpcReply([]*Tensor{must(NewTensor("x", []int64{1}, []int32{-1}))})
		spoil(msg)
		refuses(t, want, func() (*Result, error) { return readGRPC(must(proto.Marshal(msg)), 5, nil) })
	}
	refuses(t, "unexpected EOF", func() (*Result, error) { return readGRPC([]byte("\x32\xff\xff\xff\xff\x07"), 5, nil) })
}

func TestEveryTruncationIsAnError(t *testing.T) {
	tensors := convert(samples(rand.New(rand.NewPCG(1, 0))), func(s sample) *Tensor { return s.tensor })
	js, tail := httpReply(tensors)
	body, wire := slices.Concat(js, tail), must(proto.Marshal(grpcReply(tensors)))
	for n := range body {
		if _, err := readHTTP(binaryHeader(len(js)), body[:n], -1, nil); err == nil {
			t.Fatalf("HTTP: took %d bytes of %d", n, len(body))
		}
	}
	for n := range wire {
		// Cut before its outputs, a message is a whole one that has none.
		if result, err := readGRPC(wire[:n], 64, nil); err == nil && len(result.Outputs) > 0 {
			t.Fatalf("gRPC: took %d bytes of %d", n, len(wire))
		}
	}
}

// checkAccepted holds a decoded result to the promise that its values can be read.
func checkAccepted(t *testing.T, result *Result) {
	for _, out := range result.Outputs {
		if n := max(length[bool](out), length[int16](out), length[float64](out), length[string](out)); n >= 0 && n != out.count {
			t.Errorf("%v has %d values", out, n)
		}
		if _, err := NewRawTensor(out.Name, out.Datatype(), out.Shape(), out.Raw()); err != nil {
			t.Error(err)
		}
		_, _ = out.Classes()
	}
}

func length[T Element](t *Tensor) int {
	values, err := Values[T](t)
	if err != nil {
		return -1
	}
	return len(values)
}

func FuzzHTTPReply(f *testing.F) {
	for _, s := range samples(rand.New(rand.NewPCG(2, 0))) {
		js, tail := httpReply([]*Tensor{s.tensor})
		f.Add(append(js, tail...), len(js))
	}
	f.Fuzz(func(t *testing.T, body []byte, split int) {
		if result, err := readHTTP(binaryHeader(split), body, -1, nil); err == nil {
			checkAccepted(t, result)
		}
	})
}

func FuzzGRPCReply(f *testing.F) {
	for _, s := range samples(rand.New(rand.NewPCG(3, 0))) {
		f.Add(must(proto.Marshal(grpcReply([]*Tensor{s.tensor}))), uint8(3))
	}
	f.Fuzz(func(t *testing.T, wire []byte, frameSize uint8) {
		var got, want inference.ModelInferResponse
		if (inferCodec{reply: make([]byte, 40)}).Unmarshal(framesOf(wire, 1+int(frameSize)), &got) != nil {
			return
		}
		if err := proto.Unmarshal(wire, &want); err != nil || !proto.Equal(&got, &want) && len(want.ProtoReflect().GetUnknown()) == 0 {
			t.Fatalf("got %v; protobuf has %v, %v", &got, &want, err)
		}
		if result, err := decodeGRPC(&got, notShared); err == nil {
			checkAccepted(t, result)
		}
	})
}

func FuzzEventStream(f *testing.F) {
	f.Add("data: {\"a\":[1,NaN]}\n\n: note\r\ndata: {\"error\":\ndata: \"x\"}\r\n\r\n")
	f.Fuzz(func(t *testing.T, stream string) {
		resp := &http.Response{Body: io.NopCloser(strings.NewReader(stream))}
		_ = readGenerations(resp, 256, func(g Generation, err error) bool {
			if (g == nil) == (err == nil) {
				t.Errorf("yielded %v, %v", g, err)
			}
			return true
		})
	})
}
