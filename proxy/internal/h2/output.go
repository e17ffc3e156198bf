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
	buf    *[]byte
	frames []byte

	encoder *hpack.Encoder
	block   bytes.Buffer // encoded fields
}

func newOutput() *output {
	o := new(output)
	o.encoder = hpack.NewEncoder(&o.block)
	return o
}

func (o *output) add(p []byte) {
	if o.buf == nil {
		o.buf = buffers.Get(socketBuffer)
		o.frames = (*o.buf)[:0]
	}
	o.frames = append(o.frames, p...)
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

// head begins a frame. An http2.Framer is not used for writing, since it would copy each frame once more.
func (o *output) head(size int, kind http2.FrameType, flags http2.Flags, stream uint32) {
	head := [9]byte{byte(size >> 16), byte(size >> 8), byte(size), byte(kind), byte(flags)}
	binary.BigEndian.PutUint32(head[5:], stream)
	o.add(head[:])
}

// words adds a frame whose payload is 32-bit numbers.
func (o *output) words(kind http2.FrameType, stream uint32, payload ...uint32) {
	o.head(4*len(payload), kind, 0, stream)
	for _, word := range payload {
		o.frames = binary.BigEndian.AppendUint32(o.frames, word)
	}
}

func (o *output) windowUpdate(stream, n uint32) { o.words(http2.FrameWindowUpdate, stream, n) }

func (o *output) reset(stream uint32, code http2.ErrCode) {
	o.words(http2.FrameRSTStream, stream, uint32(code))
}

func (o *output) goAway(last uint32, code http2.ErrCode) {
	o.words(http2.FrameGoAway, 0, last, uint32(code))
}

func (o *output) ping(flags http2.Flags, data [8]byte) {
	o.head(len(data), http2.FramePing, flags, 0)
	o.add(data[:])
}

func (o *output) settings(flags http2.Flags, settings ...http2.Setting) {
	o.head(6*len(settings), http2.FrameSettings, flags, 0)
	for _, s := range settings {
		o.frames = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(o.frames, uint16(s.ID)), s.Val)
	}
}

// field encodes one field for the next call of headers.
func (o *output) field(name, value string) {
	_ = o.encoder.WriteField(hpack.HeaderField{Name: name, Value: value}) // a bytes.Buffer takes anything
}

func (o *output) headers(stream uint32, last bool) {
	kind, flags := http2.FrameHeaders, endIf(last)
	for ; o.block.Len() > frameSize; kind, flags = http2.FrameContinuation, 0 {
		o.head(frameSize, kind, flags, stream)
		o.add(o.block.Next(frameSize))
	}
	o.head(o.block.Len(), kind, flags|http2.FlagHeadersEndHeaders, stream)
	o.add(o.block.Bytes())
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
			o.add(part)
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
