package tritonclient

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Tensor is an input or an output of a model. Its datatype, shape and data
// always agree. An output can be renamed and sent on as an input.
type Tensor struct {
	Name       string
	Parameters Parameters
	// JSON sends the input over HTTP as readable numbers, not as bytes, which is
	// far slower. It has no effect over gRPC, or on FP16 and BF16.
	JSON bool

	datatype Datatype
	shape    []int64
	count    int
	raw      []byte
	shared   *SharedMemory // set if the data is there, not in raw
}

// SharedMemory is a part of a region that is registered with the server.
type SharedMemory struct {
	Region       string
	Offset, Size int64 // in bytes
}

// NewTensor returns a tensor of data, in row-major order, whose datatype follows
// from T. A nil shape is that of a scalar.
//
// Numbers are not copied: each call sends what data holds at that time, so one
// tensor can be refilled between calls, but not during one.
func NewTensor[T Element](name string, shape []int64, data []T) (*Tensor, error) {
	t, err := newTensor(name, datatypeOf[T](), slices.Clone(shape))
	if err == nil && t.count != len(data) {
		err = fmt.Errorf("shape %v needs %d elements, but there are %d", shape, t.count, len(data))
	}
	if err == nil {
		t.raw, err = toRaw(data)
	}
	return checked(t, name, err)
}

// NewRawTensor returns a tensor of bytes in the layout of [Tensor.Raw]. They are not copied.
func NewRawTensor(name string, datatype Datatype, shape []int64, raw []byte) (*Tensor, error) {
	t, err := newTensor(name, datatype, slices.Clone(shape))
	if err == nil {
		err = t.setRaw(raw)
	}
	return checked(t, name, err)
}

// NewSharedTensor returns an input that the server reads from shared memory,
// where it has the layout of [Tensor.Raw].
func NewSharedTensor(name string, datatype Datatype, shape []int64, at SharedMemory) (*Tensor, error) {
	t, err := newTensor(name, datatype, slices.Clone(shape))
	if err != nil {
		return checked(nil, name, err)
	}
	t.shared = &at
	return checked(t, name, errors.Join(at.check(), t.checkSize(at.Size)))
}

func checked(t *Tensor, name string, err error) (*Tensor, error) {
	if err != nil {
		return nil, badInput("tensor %q: %v", name, err)
	}
	return t, nil
}

func (m SharedMemory) check() error {
	if m.Region == "" || m.Offset < 0 || m.Size < 0 {
		return errors.New("shared memory needs a region's name, and an offset and a size of 0 or more")
	}
	return nil
}

func newTensor(name string, datatype Datatype, shape []int64) (*Tensor, error) {
	const most = math.MaxInt / 8 // so that a size in bytes cannot overflow either
	if datatype == "" {
		return nil, errors.New("it has no datatype")
	}
	count := int64(1)
	for _, dim := range shape {
		switch {
		case dim < 0:
			return nil, fmt.Errorf("shape %v has a negative dimension: give the actual size", shape)
		case dim > 0 && count > most/dim:
			return nil, fmt.Errorf("shape %v overflows", shape)
		}
		count *= dim
	}
	return &Tensor{Name: name, datatype: datatype, shape: shape, count: int(count)}, nil
}

// checkSize lets datatypes newer than this package pass, for use through Raw.
func (t *Tensor) checkSize(bytes int64) error {
	if size := t.datatype.size(); size > 0 && bytes != int64(size*t.count) {
		return fmt.Errorf("%s of shape %v needs %d bytes, but there are %d", t.datatype, t.shape, size*t.count, bytes)
	}
	return nil
}

func (t *Tensor) setRaw(raw []byte) error {
	t.raw = slices.Clip(raw)
	if t.datatype == TypeBytes {
		return eachString(raw, t.count, func([]byte) {})
	}
	return t.checkSize(int64(len(raw)))
}

// Datatype returns the type of the elements.
func (t *Tensor) Datatype() Datatype { return t.datatype }

// Shape returns a copy of the dimensions.
func (t *Tensor) Shape() []int64 { return append([]int64{}, t.shape...) }

// Raw returns the data as the protocol lays it out: row-major and little-endian,
// with a four-byte length before each element of BYTES. It is not a copy.
// It is nil for a tensor in shared memory.
func (t *Tensor) Raw() []byte { return t.raw }

// String returns the name, datatype and shape.
func (t *Tensor) String() string { return fmt.Sprintf("%s %s%v", t.Name, t.datatype, t.shape) }

// Values returns the tensor's elements in row-major order. T must match the
// datatype. Unless T is string, the slice may share the tensor's memory.
func Values[T Element](t *Tensor) ([]T, error) {
	switch want := datatypeOf[T](); {
	case t == nil:
		return nil, errors.New("the tensor is nil")
	case t.datatype != want:
		return nil, fmt.Errorf("tensor %q is %s, not %s", t.Name, t.datatype, want)
	case t.shared != nil:
		return nil, fmt.Errorf("tensor %q is in shared memory: read it there", t.Name)
	}
	return fromRaw[T](t.raw, t.count)
}

// A Class is one entry of an output that was requested with [Output.Classes].
type Class struct {
	Score float64
	Index int
	Label string // empty unless the model has a label file
}

// Classes parses a classification: the best first, for one batch item after another.
func (t *Tensor) Classes() ([]Class, error) {
	entries, err := Values[string](t)
	if err != nil {
		return nil, fmt.Errorf("%w: request it with Output.Classes", err)
	}
	classes := make([]Class, len(entries))
	for i, entry := range entries {
		scoreText, rest, _ := strings.Cut(entry, ":")
		indexText, label, _ := strings.Cut(rest, ":")
		score, scoreErr := strconv.ParseFloat(strings.Replace(scoreText, "-nan", "nan", 1), 64)
		index, indexErr := strconv.Atoi(indexText)
		if scoreErr != nil || indexErr != nil {
			return nil, fmt.Errorf("tensor %q: %.40q is not SCORE:INDEX[:LABEL]", t.Name, entry)
		}
		classes[i] = Class{score, index, label}
	}
	return classes, nil
}
