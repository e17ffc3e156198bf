package tritonclient

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/berth-gateway/berth/tritonclient/inference"
)

// rawOutputContents is the number of that field in ModelInferResponse.
const rawOutputContents = 6

// inferCodec is the protobuf codec for one ModelInfer call. It passes over a
// tensor once each way, where gRPC's own also clears a buffer and, in a reply, copies twice.
type inferCodec struct {
	buffers *bufferPool
	reply   []byte // the caller's ReplyBuffer
}

func (inferCodec) Name() string { return "proto" }

// Marshal copies the inputs, because gRPC may read them after a cancelled call has returned.
func (c inferCodec) Marshal(v any) (mem.BufferSlice, error) {
	msg := v.(proto.Message)
	buf := c.buffers.Get(proto.Size(msg))
	if _, err := (proto.MarshalOptions{UseCachedSize: true}).MarshalAppend((*buf)[:0], msg); err != nil {
		return nil, err
	}
	return mem.BufferSlice{mem.NewBuffer(buf, c.buffers)}, nil
}

// Unmarshal moves the raw outputs straight from the frames to their place, and leaves the rest to protobuf.
func (c inferCodec) Unmarshal(data mem.BufferSlice, v any) error {
	r := data.Reader()
	defer r.Close()
	var (
		rest   = make([]byte, 0, 256)
		raws   [][]byte
		spare  = c.reply[:cap(c.reply)]
		pieces = make([][]byte, 0, len(data))
	)
	for r.Remaining() > 0 {
		tag, value, size, err := readField(r)
		if err != nil {
			return err
		}
		if pieces, err = r.Peek(size, pieces[:0]); err != nil {
			return err
		}
		if tag == protowire.EncodeTag(rawOutputContents, protowire.BytesType) {
			raws = append(raws, place(pieces, size, &spare))
		} else {
			rest = protowire.AppendVarint(rest, tag)
			if _, kind := protowire.DecodeTag(tag); kind == protowire.VarintType || kind == protowire.BytesType {
				rest = protowire.AppendVarint(rest, value)
			}
			rest = appendAll(rest, pieces)
		}
		if _, err := r.Discard(size); err != nil {
			return err
		}
	}
	msg := v.(*inference.ModelInferResponse)
	err := proto.Unmarshal(rest, msg)
	msg.RawOutputContents = raws
	return err
}

// readField reads a field's tag and the varint after it, if it has one. Size more bytes belong to it.
func readField(r *mem.Reader) (tag, varint uint64, size int, err error) {
	if tag, err = binary.ReadUvarint(r); err != nil {
		return 0, 0, 0, err
	}
	switch _, kind := protowire.DecodeTag(tag); kind {
	case protowire.VarintType:
		varint, err = binary.ReadUvarint(r)
	case protowire.BytesType:
		if varint, err = binary.ReadUvarint(r); varint > uint64(r.Remaining()) {
			err = io.ErrUnexpectedEOF
		}
		size = int(varint)
	case protowire.Fixed32Type:
		size = 4
	case protowire.Fixed64Type:
		size = 8
	default:
		err = errors.New("a field has an invalid wire type")
	}
	return tag, varint, size, err
}

// place joins pieces at an aligned start: off the front of spare if they fit, else in new memory.
func place(pieces [][]byte, size int, spare *[]byte) []byte {
	start := padding(*spare)
	if start+size > len(*spare) {
		return bytes.Join(pieces, nil) // unlike make, does not clear first
	}
	out := appendAll((*spare)[start:start], pieces)
	*spare = (*spare)[start+size:]
	return out
}

func appendAll(dst []byte, pieces [][]byte) []byte {
	for _, piece := range pieces {
		dst = append(dst, piece...)
	}
	return dst
}

// A bufferPool is a mem.BufferPool whose buffers come back uncleared.
type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get(size int) *[]byte {
	if !mem.IsBelowBufferPoolingThreshold(size) { // gRPC would not give it back
		if buf, ok := p.pool.Get().(*[]byte); ok && cap(*buf) >= size {
			*buf = (*buf)[:size]
			return buf
		}
	}
	return new(make([]byte, size))
}

func (p *bufferPool) Put(buf *[]byte) { p.pool.Put(buf) }
