package tritonclient_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/berth-gateway/berth/tritonclient"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

func TestConstructorsRefuse(t *testing.T) {
	shared := func(at tritonclient.SharedMemory) error {
		return errOf(tritonclient.NewSharedTensor("x", tritonclient.TypeFP32, []int64{2}, at))
	}
	for want, err := range map[string]error{
		"shape [2 2] needs 4 elements, but there are 3": errOf(tritonclient.NewTensor("x", []int64{2, 2}, []int32{1, 2, 3})),
		"shape [] needs 1 elements, but there are 2":    errOf(tritonclient.NewTensor("x", nil, []string{"a", "b"})),
		"give the actual size":                          errOf(tritonclient.NewTensor("x", []int64{-1}, []bool{true})),
		"overflows":                                     errOf(tritonclient.NewTensor("x", []int64{1 << 32, 1 << 32}, []uint8{})),
		"needs 4 bytes, but there are 1":                errOf(tritonclient.NewRawTensor("x", tritonclient.TypeFP16, []int64{2}, []byte{0})),
		"needs 8 bytes, but there are 4":                shared(tritonclient.SharedMemory{Region: "r", Size: 4}),
		"needs a region's name":                         shared(tritonclient.SharedMemory{Size: 8}),
	} {
		if !errors.Is(err, tritonclient.ErrBadInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want bad input with %q", err, want)
		}
	}
}

func TestValuesNamesTheMistake(t *testing.T) {
	result := &tritonclient.Result{Outputs: []*tritonclient.Tensor{must(tritonclient.NewTensor("y", []int64{1}, []int64{1}))}}
	for want, err := range map[string]error{
		`tensor "y" is INT64, not INT32`:                  errOf(tritonclient.OutputValues[int32](result, "y")),
		`the result has no output "z", only [y INT64[1]]`: errOf(tritonclient.OutputValues[int64](result, "z")),
	} {
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnyNonZeroByteIsTrue(t *testing.T) {
	tensor := must(tritonclient.NewRawTensor("x", tritonclient.TypeBool, []int64{3}, []byte{0, 1, 2}))
	if got := must(tritonclient.Values[bool](tensor)); !slices.Equal(got, []bool{false, true, true}) {
		t.Errorf("got %v", got)
	}
}

func TestBFloat16RoundsToNearestEven(t *testing.T) {
	for bits, want := range map[uint32]tritonclient.BFloat16{
		0x3f800000: 0x3f80, 0x3f808000: 0x3f80, 0x3f808001: 0x3f81, 0x3f818000: 0x3f82,
		0x7f7fffff: 0x7f80, 0xff800000: 0xff80, 0x80000000: 0x8000,
	} {
		if got := tritonclient.NewBFloat16(math.Float32frombits(bits)); got != want {
			t.Errorf("%#x became %#x, want %#x", bits, got, want)
		}
	}
	for _, bits := range []uint32{0x7f800001, 0xffffffff} {
		if got := tritonclient.NewBFloat16(math.Float32frombits(bits)).Float32(); !math.IsNaN(float64(got)) {
			t.Errorf("the NaN %#x became %v", bits, got)
		}
	}
}
