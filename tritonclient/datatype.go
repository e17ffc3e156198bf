package tritonclient

import (
	"math"

	"github.com/x448/float16"
)

// A Datatype is the type of a tensor's elements, as the protocol spells it.
type Datatype string

// The datatypes of the protocol.
const (
	TypeBool   Datatype = "BOOL"
	TypeUint8  Datatype = "UINT8"
	TypeUint16 Datatype = "UINT16"
	TypeUint32 Datatype = "UINT32"
	TypeUint64 Datatype = "UINT64"
	TypeInt8   Datatype = "INT8"
	TypeInt16  Datatype = "INT16"
	TypeInt32  Datatype = "INT32"
	TypeInt64  Datatype = "INT64"
	TypeFP16   Datatype = "FP16"
	TypeBF16   Datatype = "BF16"
	TypeFP32   Datatype = "FP32"
	TypeFP64   Datatype = "FP64"
	TypeBytes  Datatype = "BYTES"
)

// size returns the bytes in one element, or 0 for BYTES and for unknown types.
func (d Datatype) size() int {
	switch d {
	case TypeBool, TypeUint8, TypeInt8:
		return 1
	case TypeUint16, TypeInt16, TypeFP16, TypeBF16:
		return 2
	case TypeUint32, TypeInt32, TypeFP32:
		return 4
	case TypeUint64, TypeInt64, TypeFP64:
		return 8
	}
	return 0
}

// Element is a Go type that a tensor can hold. Both string and []byte are BYTES.
type Element interface {
	bool | uint8 | uint16 | uint32 | uint64 | int8 | int16 | int32 | int64 |
		float16.Float16 | BFloat16 | float32 | float64 | string | []byte
}

func datatypeOf[T Element]() Datatype {
	switch any((*T)(nil)).(type) {
	case *bool:
		return TypeBool
	case *uint8:
		return TypeUint8
	case *uint16:
		return TypeUint16
	case *uint32:
		return TypeUint32
	case *uint64:
		return TypeUint64
	case *int8:
		return TypeInt8
	case *int16:
		return TypeInt16
	case *int32:
		return TypeInt32
	case *int64:
		return TypeInt64
	case *float16.Float16:
		return TypeFP16
	case *BFloat16:
		return TypeBF16
	case *float32:
		return TypeFP32
	case *float64:
		return TypeFP64
	}
	return TypeBytes
}

// A BFloat16 is the upper half of a float32's bits.
type BFloat16 uint16

// NewBFloat16 rounds f to the nearest BFloat16, ties to even.
func NewBFloat16(f float32) BFloat16 {
	bits := math.Float32bits(f)
	if math.IsNaN(float64(f)) {
		return BFloat16(bits>>16 | 0x40) // cutting or rounding could make it infinite
	}
	return BFloat16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float32 returns b's exact value.
func (b BFloat16) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }
