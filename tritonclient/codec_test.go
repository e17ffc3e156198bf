package tritonclient

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/x448/float16"
	"google.golang.org/protobuf/proto"

	"github.com/berth-gateway/berth/tritonclient/inference"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func notShared(string) bool { return false }

func binaryHeader(n int) http.Header { return http.Header{headerLength: {strconv.Itoa(n)}} }

// httpReply is what a model that returns its inputs would answer.
func httpReply(tensors []*Tensor) (js, tail []byte) {
	body := must(encodeHTTP(&Request{Inputs: tensors}))
	js = bytes.Replace(body[0], []byte(`"parameters":{"binary_data_output":true},"inputs"`), []byte(`"model_name":"m","model_version":"1","outputs"`), 1)
	return js, bytes.Join(body[1:], nil)
}

func grpcReply(tensors []*Tensor) *inference.ModelInferResponse {
	req := must(encodeGRPC(&Request{Model: "m", Inputs: tensors}))
	resp := &inference.ModelInferResponse{ModelName: "m", ModelVersion: "1", RawOutputContents: req.RawInputContents}
	for _, in := range req.Inputs {
		resp.Outputs = append(resp.Outputs, &inference.ModelInferResponse_InferOutputTensor{Name: in.Name, Datatype: in.Datatype, Shape: in.Shape})
	}
	return resp
}

func readHTTP(header http.Header, body []byte, claimed int64, buf []byte) (*Result, error) {
	resp := &http.Response{Header: header, ContentLength: claimed, Body: io.NopCloser(bytes.NewReader(body))}
	return readResult(resp, &Request{ReplyBuffer: buf}, math.MaxInt32)
}

func readGRPC(wire []byte, frameSize int, buf []byte) (*Result, error) {
	var msg inference.ModelInferResponse
	if err := (inferCodec{reply: buf}).Unmarshal(framesOf(wire, frameSize), &msg); err != nil {
		return nil, err
	}
	return decodeGRPC(&msg, notShared)
}

// A sample is a tensor and a test of whether another holds the same values.
type sample struct {
	tensor *Tensor
	check  func(*Tensor) error
}

func sampleOf[T Element](r *rand.Rand, element func() T) sample {
	shape, count := make([]int64, r.IntN(4)), 1
	for i := range shape {
		shape[i] = r.Int64N(5)
		count *= int(shape[i])
	}
	data := make([]T, count)
	for i := range data {
		data[i] = element()
	}
	t := must(NewTensor(fmt.Sprint("t\"\\\n", r.Uint64()), shape, data))
	t.JSON = r.IntN(2) == 0
	return sample{t, func(got *Tensor) error {
		values, err := Values[T](got)
		// As text, NaN equals NaN, and -0 differs from 0.
		if err != nil || got.Name != t.Name || !slices.Equal(got.Shape(), shape) || fmt.Sprintf("%#v", values) != fmt.Sprintf("%#v", data) {
			return fmt.Errorf("sent %v %#v, got %v %#v, %w", t, data, got, values, err)
		}
		return nil
	}}
}

func samples(r *rand.Rand) []sample {
	blob := func() []byte { return convert(make([]byte, r.IntN(9)), func(byte) byte { return byte(r.Uint32()) }) }
	float := func(random float64) float64 {
		return []float64{random, random, random, math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 3}[r.IntN(8)]
	}
	all := []sample{
		sampleOf(r, func() bool { return r.IntN(2) == 0 }),
		sampleOf(r, func() uint8 { return uint8(r.Uint32()) }),
		sampleOf(r, func() uint16 { return uint16(r.Uint32()) }),
		sampleOf(r, r.Uint32),
		sampleOf(r, r.Uint64),
		sampleOf(r, func() int8 { return int8(r.Uint32()) }),
		sampleOf(r, func() int16 { return int16(r.Uint32()) }),
		sampleOf(r, func() int32 { return int32(r.Uint32()) }),
		sampleOf(r, func() int64 { return int64(r.Uint64()) }),
		sampleOf(r, func() float16.Float16 { return float16.Float16(r.Uint32()) }),
		sampleOf(r, func() BFloat16 { return BFloat16(r.Uint32()) }),
		sampleOf(r, func() float32 { return float32(float(float64(math.Float32frombits(r.Uint32())))) }),
		sampleOf(r, func() float64 { return float(math.Float64frombits(r.Uint64())) }),
		sampleOf(r, blob),
		sampleOf(r, func() string { return string(blob()) }),
	}
	r.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

func TestRandomTensorsRoundTrip(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		sent := samples(r)
		tensors := convert(sent, func(s sample) *Tensor { return s.tensor })
		buffer := func() []byte { // absent, too small or ample, and at any alignment
			return make([]byte, 8+[]int{0, 3, 300, 30000}[r.IntN(4)])[1+r.IntN(8):]
		}
		js, tail := httpReply(tensors)
		body := append(js, tail...)
		for transport, result := range map[string]*Result{
			"HTTP":         must(readHTTP(binaryHeader(len(js)), body, int64(len(body)), buffer())),
			"chunked HTTP": must(readHTTP(binaryHeader(len(js)), body, -1, buffer())),
			"gRPC":         must(readGRPC(must(proto.Marshal(grpcReply(tensors))), 1+r.IntN(100), buffer())),
		} {
			for i, s := range sent {
				if err := s.check(result.Outputs[i]); err != nil {
					t.Fatalf("seed %d, %s: %v", seed, transport, err)
				}
			}
		}
	}
}

func TestReplyBufferHoldsTheValues(t *testing.T) {
	tensors := []*Tensor{must(NewTensor("x", []int64{2}, []float64{1, 2}))}
	js, tail := httpReply(tensors)
	for offset := range 8 {
		buf := make([]byte, 1024)[offset:]
		for transport, read := range map[string]func() (*Result, error){
			"HTTP": func() (*Result, error) { return readHTTP(binaryHeader(len(js)), slices.Concat(js, tail), -1, buf) },
			"gRPC": func() (*Result, error) { return readGRPC(must(proto.Marshal(grpcReply(tensors))), 7, buf) },
		} {
			values := must(OutputValues[float64](must(read()), "x"))
			if clear(buf); values[0] != 0 {
				t.Errorf("%s, offset %d: the values were copied out of the buffer", transport, offset)
			}
		}
	}
}

func TestRequestIsValidJSON(t *testing.T) {
	in := must(NewTensor("x", []int64{1, 2}, []float32{1, 0.5}))
	in.JSON = true
	body := must(encodeHTTP(&Request{
		ID: "a\"b", Inputs: []*Tensor{in, must(NewTensor("y", nil, []int8{-1}))},
		Outputs:  []Output{{Name: "p", JSON: true}, {Name: "q", Classes: 2}},
		Sequence: Sequence{ID: math.MaxUint64, End: true}, Priority: 2, Timeout: 1, Parameters: Parameters{"k": float32(2)},
	}))
	want := `{"id":"a\"b","parameters":{"sequence_id":18446744073709551615,"sequence_start":false,"sequence_end":true,"priority":2,"timeout":1,"k":2.0},` +
		`"inputs":[{"name":"x","datatype":"FP32","shape":[1,2],"data":[1.0,0.5]},{"name":"y","datatype":"INT8","shape":[],"parameters":{"binary_data_size":1}}],` +
		`"outputs":[{"name":"p"},{"name":"q","parameters":{"classification":2,"binary_data":true}}]}`
	if string(body[0]) != want || !json.Valid(body[0]) || string(body[1]) != "\xff" {
		t.Errorf("got  %s\nwant %s", bytes.Join(body, nil), want)
	}
}

func TestNestedAndReorderedJSON(t *testing.T) {
	reply := ` { "outputs": [{"data": [[1.5], [-2]], "x": {"y": [null]}, "parameters": {"p": 1}, "shape": [2, 1], "name": "h", "datatype": "FP16"}],
		"id": null, "model_name": "m" } `
	result := must(readHTTP(nil, []byte(reply), -1, nil))
	if got := must(OutputValues[float16.Float16](result, "h")); got[0].Float32() != 1.5 || got[1].Float32() != -2 {
		t.Errorf("got %v", got)
	}
	if got := result.Outputs[0].Parameters["p"]; got != int64(1) {
		t.Errorf("the parameter is %#v", got)
	}
}

// refuses checks that read fails with the text, having allocated little.
func refuses(t *testing.T, want string, read func() (*Result, error)) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	result, err := read()
	runtime.ReadMemStats(&after)
	if result != nil || err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, %v; want an error with %q", result, err, want)
	}
	if spent := after.TotalAlloc - before.TotalAlloc; spent > 16<<20 {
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
	body, wire := append(js, tail...), must(proto.Marshal(grpcReply(tensors)))
	for n := range len(body) {
		if _, err := readHTTP(binaryHeader(len(js)), body[:n], -1, nil); err == nil {
			t.Fatalf("HTTP: took %d bytes of %d", n, len(body))
		}
	}
	for n := range len(wire) {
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
