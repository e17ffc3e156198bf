//go:build linux

package client_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/x448/float16"

	"github.com/berth-gateway/berth/test/rig"
	tc "github.com/berth-gateway/berth/tritonclient"
)

func everyDatatype(t *testing.T, s *suite) {
	nan, inf := math.NaN(), math.Inf(1)
	roundTrip(t, s, true, false)
	roundTrip[uint8](t, s, 0, math.MaxUint8)
	roundTrip[uint16](t, s, 0, math.MaxUint16)
	roundTrip[uint32](t, s, 0, math.MaxUint32)
	roundTrip[uint64](t, s, 0, 1<<53+1, math.MaxUint64)
	roundTrip[int8](t, s, math.MinInt8, math.MaxInt8)
	roundTrip[int16](t, s, math.MinInt16, math.MaxInt16)
	roundTrip[int32](t, s, math.MinInt32, math.MaxInt32)
	roundTrip[int64](t, s, math.MinInt64, 1<<53+1, math.MaxInt64)
	roundTrip(t, s, float16.Fromfloat32(1.5), float16.NaN(), float16.Inf(-1))
	roundTrip(t, s, tc.NewBFloat16(1.5), tc.NewBFloat16(float32(nan)), tc.NewBFloat16(float32(inf)))
	roundTrip(t, s, 0.1, 3, math.MaxFloat32, math.SmallestNonzeroFloat32, float32(nan), float32(inf), float32(-inf))
	roundTrip(t, s, 0.1, 3, math.Copysign(0, -1), 1e300, nan, inf, -inf)
	roundTrip(t, s, "", "naïve 😀", "\"\\\n\x00 end", "NaN")
	roundTrip(t, s, []byte{0xff, 0xfe, 0, 0x80}, []byte{})
}

// roundTrip sends values, and an empty tensor, in each pair of encodings.
func roundTrip[T tc.Element](t *testing.T, s *suite, values ...T) {
	datatype := row(t, values...).Datatype()
	t.Run(string(datatype), func(t *testing.T) {
		for _, values := range [][]T{values, {}} {
			for _, json := range [][2]bool{{false, false}, {true, false}, {false, true}, {true, true}} {
				req := echo(row(t, values...))
				req.Inputs[0].JSON = json[0]
				req.Outputs[0].JSON = json[1] && datatype != tc.TypeFP16 && datatype != tc.TypeBF16
				result, err := s.Infer(t.Context(), req)
				if err != nil {
					t.Errorf("%v, JSON in and out %v: %v", values, json, err)
					continue
				}
				out := got(result.Output(string(datatype))).must(t)
				equal(t, []int64{1, int64(len(values))}, out.Shape())
				// As text, NaN equals NaN, and -0 differs from 0.
				equal(t, fmt.Sprintf("%v %#v", json, values), fmt.Sprintf("%v %#v", json, got(tc.Values[T](out)).must(t)))
			}
		}
	})
}

// The odd sizes put the later outputs off their alignment.
func mixedEncodings(t *testing.T, s *suite) {
	text := row(t, "a", "bc")
	text.JSON = true
	result := s.infer(t, echo(row[int8](t, 1, 2, 3), text, row(t, 0.5), row[int32](t), row[int16](t, 7)))
	got(tc.OutputValues[int8](result, "INT8")).equals(t, []int8{1, 2, 3})
	got(tc.OutputValues[string](result, "BYTES")).equals(t, []string{"a", "bc"})
	got(tc.OutputValues[float64](result, "FP64")).equals(t, []float64{0.5})
	got(tc.OutputValues[int32](result, "INT32")).equals(t, []int32{})
	got(tc.OutputValues[int16](result, "INT16")).equals(t, []int16{7})

	again := s.infer(t, &tc.Request{Model: "echo", Inputs: result.Outputs})
	equal(t, 5, len(again.Outputs))
	got(tc.OutputValues[float64](again, "FP64")).equals(t, []float64{0.5})
}

func requestOptions(t *testing.T, s *suite) {
	req := numbers(t, "spy", 1)
	req.Version, req.ID, req.Timeout = "1", `a "request"`, 90*time.Second
	req.Parameters = tc.Parameters{"text": "é", "flag": true, "count": uint8(3), "ratio": 0.5}
	for sequence, want := range map[tc.Sequence]string{
		{}:                             `"flags": 0, %s, "sequence": 0`,
		{ID: 7, Start: true}:           `"flags": 1, %s, "sequence": 7`,
		{ID: math.MaxUint64}:           `"flags": 0, %s, "sequence": 18446744073709551615`,
		{StringID: "seven", End: true}: `"flags": 2, %s, "sequence": "seven"`,
	} {
		req.Sequence = sequence
		result := s.infer(t, req, tc.WithHeader("X-Team", "vision"), tc.WithQuery("trace", "1"))
		equal(t, tc.Result{Model: "spy", Version: "1", ID: req.ID, Final: true},
			tc.Result{Model: result.Model, Version: result.Version, ID: result.ID, Final: result.Final})
		want = fmt.Sprintf(`{`+want+`, "timeout": 90000000}`,
			`"id": "a \"request\"", "parameters": {"count": 3, "flag": true, "ratio": 0.5, "text": "\u00e9", "x-team": "vision"}`)
		got(tc.OutputValues[string](result, "SEEN")).equals(t, []string{want})
	}
}

func classification(t *testing.T, s *suite) {
	for _, json := range []bool{false, true} {
		req := echo(row[float32](t, 0.25, 2, 1))
		req.Outputs[0].Classes, req.Outputs[0].JSON = 2, json
		got(s.infer(t, req).Outputs[0].Classes()).equals(t, []tc.Class{
			{Score: 2, Index: 1, Label: "bee: the queen"}, {Score: 1, Index: 2, Label: "cat"},
		})
	}
}

func compression(t *testing.T, s *suite) {
	values := slices.Repeat([]int32{1, 2, 3}, 10000)
	for _, compression := range []tc.Compression{tc.Gzip, tc.Deflate} {
		c := connect(t, s.grpc, s.triton.HTTP, s.triton.GRPC, tc.WithCompression(compression))
		for _, json := range []bool{false, true} {
			input := row(t, values...)
			input.JSON = json
			result := got(c.Infer(t.Context(), echo(input))).must(t)
			equal(t, true, slices.Equal(values, got(tc.OutputValues[int32](result, "INT32")).must(t)))
		}
		fails(t, got(c.Infer(t.Context(), numbers(t, "echo", 1))).err, tc.ErrBadInput, "INPUT")
		got(c.GetModelRepositoryIndex(t.Context())).must(t)
	}
}

// gRPC's own limit is 4 MiB.
func largeTensor(t *testing.T, s *suite) {
	data := make([]uint8, 9*rig.MiB)
	data[0], data[len(data)-1] = 1, 2
	req := echo(row(t, data...))
	for _, req.ReplyBuffer = range [][]byte{nil, make([]byte, len(data)+1024)} {
		values := got(tc.OutputValues[uint8](s.infer(t, req), "UINT8")).must(t)
		equal(t, true, bytes.Equal(data, values))
		clear(req.ReplyBuffer)
		equal(t, req.ReplyBuffer != nil, values[0] == 0)
	}
	small := connect(t, s.grpc, s.triton.HTTP, s.triton.GRPC, tc.WithMaxMessageSize(rig.MiB))
	fails(t, got(small.Infer(t.Context(), req)).err, tc.ErrMayHaveRun, "larger than")
}

func concurrentCalls(t *testing.T, s *suite) {
	var wg sync.WaitGroup
	for worker := range int64(8) {
		data := make([]int64, 5000)
		req := echo(row(t, data...))
		wg.Go(func() {
			for i := range int64(10) {
				data[4999] = 100*worker + i // the tensor is a view of data
				result, err := s.Infer(t.Context(), req)
				if err != nil {
					t.Error(err)
				} else if values, _ := tc.OutputValues[int64](result, "INT64"); !slices.Equal(values, data) {
					t.Errorf("request %d got another's answer", data[4999])
				}
			}
		})
	}
	wg.Wait()
}

func sequences(t *testing.T, s *suite) {
	m := s.load(t, rig.Model{Name: "sum", MaxBatch: 1, Sequence: rig.Patience})
	for i, step := range []struct {
		sequence tc.Sequence
		sum      int64
	}{
		{tc.Sequence{ID: 1, Start: true}, 1},
		{tc.Sequence{StringID: "1", Start: true}, 2},
		{tc.Sequence{ID: 1, End: true}, 1 + 3},
		{tc.Sequence{StringID: "1", End: true}, 2 + 4},
	} {
		req := batched(t, m.Name, int64(i+1))
		req.Sequence = step.sequence
		got(tc.OutputValues[int64](s.infer(t, req), "OUTPUT")).equals(t, m.Want(step.sum))
	}
}
