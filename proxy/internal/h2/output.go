package h2

import (
	"bytes"
	"encoding/binary"
	"io"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/mem"
)

// batchSize is the most of a message that goes into one write. It leaves room for the frames around it.
const batchSize = socketBuffer - frameSize

// output gathers frames for one write, and has a buffer only until then. One goroutine at a time may use it.
type output struct {
	*http2.Framer // for the frames that control a connection; it cannot fail
	buf           *[]byte
	frames        []byte

	encoder *hpack.Encoder
	block   bytes.Buffer // encoded fields
}

func newOutput() *output {
	o := new(output)
	o.Framer, o.encoder = http2.NewFramer(o, nil), hpack.NewEncoder(&o.block)
	return o
}

func (o *output) Write(p []byte) (int, error) {
	if o.buf == nil {
		o.buf = buffers.Get(socketBuffer)
		o.frames = (*o.buf)[:0]
	}
	o.frames = append(o.frames, p...)
	return len(p), nil
}

func (o *output) flush(to io.Writer) error {
	if o.buf == nil {
		return nil
	}
	_, err := to.Write(o.frames)
	buffers.Put(o.buf)
	o.buf, o.frames = nil, nil
	return err
}

// head begins a frame. The Framer is not used for a call's own frames, since it would copy them once more.
func (o *output) head(size int, kind http2.FrameType, flags http2.Flags, stream uint32) {
	head := [9]byte{byte(size >> 16), byte(size >> 8), byte(size), byte(kind), byte(flags)}
	binary.BigEndian.PutUint32(head[5:], stream)
	o.Write(head[:])
}

// field encodes one field for the next call of headers.
func (o *output) field(name, value string) {
	_ = o.encoder.WriteField(hpack.HeaderField{Name: name, Value: value}) // a bytes.Buffer takes anything
}

func (o *output) headers(stream uint32, last bool) {
	kind, flags := http2.FrameHeaders, endIf(last)
	for ; o.block.Len() > frameSize; kind, flags = http2.FrameContinuation, 0 {
		o.head(frameSize, kind, flags, stream)
		o.Write(o.block.Next(frameSize))
	}
	o.head(o.block.Len(), kind, flags|http2.FlagHeadersEndHeaders, stream)
	o.Write(o.block.Bytes())
	o.block.Reset()
}

// data adds the next n bytes of a message. If last is set, the message's end is the stream's.
func (o *output) data(stream uint32, m *outgoing, n int, last bool) {
	for n > 0 {
		size := min(n, frameSize)
		n -= size
		o.head(size, http2.FrameData, endIf(last && size == m.left), stream)
		for size > 0 {
			part := m.next(size)
			o.Write(part)
			size -= len(part)
		}
	}
}

func endIf(last bool) http2.Flags {
	if last {
		return http2.FlagDataEndStream // the same bit as for HEADERS
	}
	return 0
}

// outgoing is what is still to be sent of a message and its prefix.
type outgoing struct {
	prefix [PrefixSize]byte
	part   []byte
	rest   mem.BufferSlice
	left   int
}

func newOutgoing(message mem.BufferSlice) *outgoing {
	m := &outgoing{rest: message, left: PrefixSize + message.Len()}
	binary.BigEndian.PutUint32(m.prefix[1:], uint32(m.left-PrefixSize))
	m.part = m.prefix[:]
	return m
}

// next removes and returns at most n bytes.
func (m *outgoing) next(n int) []byte {
	if len(m.part) == 0 {
		m.part, m.rest = m.rest[0].ReadOnlyData(), m.rest[1:]
	}
	part := m.part[:min(n, len(m.part))]
	m.part, m.left = m.part[len(part):], m.left-len(part)
	return part
}
