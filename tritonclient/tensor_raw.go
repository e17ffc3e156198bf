package tritonclient

// On a little-endian machine a slice of numbers already has the protocol's
// layout, so this file converts by viewing memory as another type.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unsafe"
)

// alignment suits every element type.
const alignment = 8

func littleEndian() bool { return binary.NativeEndian.Uint16([]byte{1, 0}) == 1 }

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// padding returns how many bytes of buf to skip to reach an aligned address.
func padding(buf []byte) int { return int(-address(buf) % alignment) }

// bytesOf must not be given strings or slices.
func bytesOf[T Element](data []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*datatypeOf[T]().size())
}

func toRaw[T Element](data []T) ([]byte, error) {
	switch data := any(data).(type) {
	case []string:
		return joinStrings(data)
	case [][]byte:
		return joinStrings(data)
	}
	if !littleEndian() {
		return binary.Append(nil, binary.LittleEndian, data)
	}
	return bytesOf(data), nil
}

// fromRaw needs raw to have passed setRaw.
func fromRaw[T Element](raw []byte, count int) (values []T, err error) {
	datatype := datatypeOf[T]()
	if datatype == TypeBytes {
		return splitStrings[T](raw, count)
	}
	if datatype == TypeBool && slices.ContainsFunc(raw, func(b byte) bool { return b > 1 }) {
		raw = convert(raw, func(b byte) byte { return min(b, 1) }) // Go's bool has no other values
	}
	if count > 0 && littleEndian() && address(raw)%uintptr(datatype.size()) == 0 {
		return unsafe.Slice((*T)(unsafe.Pointer(&raw[0])), count), nil
	}
	values = make([]T, count)
	if littleEndian() {
		copy(bytesOf(values), raw)
	} else {
		_, err = binary.Decode(raw, binary.LittleEndian, values)
	}
	return values, err
}

func joinStrings[S string | []byte](elements []S) ([]byte, error) {
	var size int64
	for _, s := range elements {
		size += 4 + int64(len(s))
	}
	if size > messageLimit {
		return nil, errors.New("it is larger than 2 GiB, which Triton does not take")
	}
	raw := make([]byte, 0, size)
	for _, s := range elements {
		raw = appendElement(raw, s)
	}
	return raw, nil
}

func appendElement[S string | []byte](raw []byte, s S) []byte {
	return append(binary.LittleEndian.AppendUint32(raw, uint32(len(s))), s...)
}

func splitStrings[T Element](raw []byte, count int) (values []T, err error) {
	values = make([]T, 0, count)
	switch into := any(&values).(type) {
	case *[][]byte:
		err = eachString(raw, count, func(b []byte) { *into = append(*into, b) })
	case *[]string:
		all, end := string(raw), 0 // one copy serves every element
		err = eachString(raw, count, func(b []byte) {
			end += 4 + len(b)
			*into = append(*into, all[end-len(b):end])
		})
	}
	return values, err
}

// eachString visits the elements of a BYTES tensor, which must fill raw exactly.
func eachString(raw []byte, count int, visit func([]byte)) error {
	for i := range count {
		if len(raw) < 4 || int64(binary.LittleEndian.Uint32(raw)) > int64(len(raw)-4) {
			return fmt.Errorf("the data ends within element %d of %d", i+1, count)
		}
		end := 4 + int(binary.LittleEndian.Uint32(raw))
		visit(raw[4:end:end])
		raw = raw[end:]
	}
	if len(raw) > 0 {
		return fmt.Errorf("%d bytes are left after the shape's %d elements", len(raw), count)
	}
	return nil
}
