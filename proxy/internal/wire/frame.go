package wire

import (
	"bytes"
	"io"

	"strings"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// Frame is a gRPC message that stays in the buffers in which it arrived.
// Whoever receives one frees it.
type Frame struct {
	data mem.BufferSlice
}

// NewFrame returns a frame of the given bytes.
func NewFrame(data []byte) *Frame { return &Frame{mem.BufferSlice{mem.SliceBuffer(data)}} }

// FrameOf returns a frame that takes over the given buffers.
func FrameOf(data mem.BufferSlice) Frame { return Frame{data} }

// ErrorFrame returns the ModelStreamInferResponse with which Triton refuses a request.
func ErrorFrame(id, message string) *Frame {
	var response []byte
	if id != "" {
		response = appendBytes(nil, inferID, []byte(strings.ToValidUTF8(id, "?")))
	}
	data := appendBytes(nil, streamError, []byte(strings.ToValidUTF8(message, "?")))
	return NewFrame(appendBytes(data, streamResponse, response))
}

// Len returns the message's size.
func (f *Frame) Len() int64 { return int64(f.data.Len()) }

// Buffers returns the frame's bytes where they are. They are good until it is freed.
func (f *Frame) Buffers() mem.BufferSlice { return f.data }

// Reader returns the frame's bytes. It is good until the frame changes or is freed.
func (f *Frame) Reader() io.Reader {
	parts := make([]io.Reader, len(f.data))
	for i, buffer := range f.data {
		parts[i] = bytes.NewReader(buffer.ReadOnlyData())
	}
	return io.MultiReader(parts...)
}

// Free gives the frame's buffers back. Freeing it again does nothing.
func (f *Frame) Free() {
	f.data.Free()
	f.data = nil
}

// Clone returns a frame that shares f's bytes, and is changed and freed apart from it.
func (f *Frame) Clone() *Frame {
	f.data.Ref()
	return &Frame{append(mem.BufferSlice(nil), f.data...)}
}

// Of two values for one protobuf field or map key the last wins, so a request
// is changed by appending to it, and its tensors are never copied.

// SetModel makes an inference request name another model.
func (f *Frame) SetModel(name string) {
	f.append(appendBytes(nil, requestModel, []byte(name)))
}

// SetVersion makes an inference request name another version, or with "" none.
func (f *Frame) SetVersion(version string) {
	f.append(appendBytes(nil, requestVersion, []byte(version)))
}

// AskForEmptyFinal makes Triton mark the end of a decoupled request, even one
// whose last response has no outputs.
func (f *Frame) AskForEmptyFinal() {
	yes := protowire.AppendVarint(protowire.AppendTag(nil, paramBool, protowire.VarintType), 1)
	f.append(parameterField(emptyFinalKey, yes))
}

// parameterField returns one entry of the parameters of a request or a response.
func parameterField(key string, value []byte) []byte {
	return appendBytes(nil, inferParams, appendBytes(appendBytes(nil, entryKey, []byte(key)), entryValue, value))
}

func (f *Frame) append(field []byte) {
	f.data = append(f.data[:len(f.data):len(f.data)], mem.SliceBuffer(field))
}

func appendBytes(b []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), value)
}

// Codec returns a gRPC codec that passes frames through, and treats every other
// message as protobuf.
func Codec() encoding.CodecV2 { return codec{encoding.GetCodecV2(protocodec.Name)} }

type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	f, ok := v.(*Frame)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	f.data.Ref() // gRPC frees what it has sent, and the frame may be sent again
	return f.data, nil
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	f, ok := v.(*Frame)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	data.Ref()
	f.data = data
	return nil
}
