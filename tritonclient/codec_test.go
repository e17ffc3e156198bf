package tritonclient

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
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
		body := slices.Concat(js, tail)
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
