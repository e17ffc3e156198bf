package tritonclient

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/x448/float16"

	"github.com/berth-gateway/berth/tritonclient/internal/jsonwire"
)

// travelsAsJSON is false for the types that Triton takes only as bytes.
func (t *Tensor) travelsAsJSON() bool {
	known := t.datatype == TypeBytes || t.datatype.size() > 0
	return t.JSON && known && t.datatype != TypeFP16 && t.datatype != TypeBF16
}

// appendData appends the elements as a flat array.
func (t *Tensor) appendData(dst []byte) (_ []byte, err error) {
	dst = append(dst, '[')
	if size := t.datatype.size(); size > 0 {
		for i := 0; i < len(t.raw); i += size {
			var bits [8]byte
			copy(bits[:], t.raw[i:i+size])
			dst = append(appendNumber(dst, t.datatype, binary.LittleEndian.Uint64(bits[:])), ',')
		}
	} else {
		err = eachString(t.raw, t.count, func(b []byte) { dst = append(jsonwire.AppendString(dst, b), ',') })
	}
	return closeWith(dst, ']'), err
}

// closeWith ends an array or an object whose members each end in a comma.
func closeWith(dst []byte, closer byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, closer)
}

func appendNumber(dst []byte, datatype Datatype, bits uint64) []byte {
	switch datatype {
	case TypeBool:
		return strconv.AppendBool(dst, bits != 0)
	case TypeInt8, TypeInt16, TypeInt32, TypeInt64:
		spare := 64 - 8*datatype.size()
		return strconv.AppendInt(dst, int64(bits<<spare)>>spare, 10)
	case TypeFP32: // in full, since Triton reads a double and rounds a second time
		return jsonwire.AppendFloat(dst, float64(math.Float32frombits(uint32(bits))))
	case TypeFP64:
		return jsonwire.AppendFloat(dst, math.Float64frombits(bits))
	}
	return strconv.AppendUint(dst, bits, 10)
}

// setData reads the elements from an array, flat or nested.
func (t *Tensor) setData(data []byte) error {
	size := t.datatype.size()
	if size == 0 && t.datatype != TypeBytes {
		return fmt.Errorf("datatype %.20q cannot be read from JSON", t.datatype)
	}
	room := len(data) + 4*min(t.count, len(data)/3)
	if size > 0 {
		room = size*min(t.count, len(data)/2) + 8 // the shape alone is not to be trusted
	}
	s := jsonwire.NewScanner(data)
	raw := appendElements(make([]byte, 0, room), s, t.datatype)
	if err := s.End(); err != nil {
		return err
	}
	return t.setRaw(raw)
}

func appendElements(raw []byte, s *jsonwire.Scanner, datatype Datatype) []byte {
	size := datatype.size()
	for range s.Array() {
		switch {
		case s.Peek() == '[':
			raw = appendElements(raw, s, datatype)
		case datatype == TypeBytes:
			raw = appendElement(raw, s.Bytes())
		default:
			bits, err := parseNumber(s.Literal(), datatype, 8*size)
			if err != nil {
				s.Fail(err)
			}
			raw = binary.LittleEndian.AppendUint64(raw, bits)[:len(raw)+size]
		}
	}
	return raw
}

func parseNumber(text []byte, datatype Datatype, width int) (bits uint64, err error) {
	switch datatype {
	case TypeBool:
		b, err := strconv.ParseBool(string(text))
		if b {
			bits = 1
		}
		return bits, err
	case TypeUint8, TypeUint16, TypeUint32, TypeUint64:
		return strconv.ParseUint(string(text), 10, width)
	case TypeInt8, TypeInt16, TypeInt32, TypeInt64:
		n, err := strconv.ParseInt(string(text), 10, width)
		return uint64(n), err
	}
	f, err := strconv.ParseFloat(string(text), max(width, 32))
	switch datatype {
	case TypeFP16:
		return uint64(float16.Fromfloat32(float32(f))), err
	case TypeBF16:
		return uint64(NewBFloat16(float32(f))), err
	case TypeFP32:
		return uint64(math.Float32bits(float32(f))), err
	}
	return math.Float64bits(f), err
}
