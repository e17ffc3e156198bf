package grpcapi

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/internal/units"
	"github.com/berth-gateway/berth/proxy/internal/h2"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
	"github.com/berth-gateway/berth/proxy/internal/spool"
	"github.com/berth-gateway/berth/proxy/internal/wire"
)

// A message is charged and read in pieces, which grow with what has come. So one
// that is only promised holds little, and each piece has limits.read_timeout.
const (
	firstPiece = 64 << 10
	maxPiece   = h2.StreamWindow
)

// headSize is how much is kept of a message that has no room, so that its refusal can have its id.
const headSize = 16 << 10

// RecvMsg decodes the next message, which counts against the budget until the next call or the handler's end.
func (c *metered) RecvMsg(m any) error {
	c.spool.Release(c.held)
	c.held = 0
	data, err := c.receive()
	defer data.Free()
	if c.held = int64(data.Len()); errors.Is(err, spool.ErrFull) {
		return c.server.BuffersFull()
	} else if err != nil {
		return err
	}
	if err := codec.Unmarshal(data, m); err != nil {
		return status.Errorf(codes.Internal, "grpc: failed to unmarshal the received message: %v", err)
	}
	return nil
}

// receiveFrame returns the next message, whose length the caller releases from the budget.
// With spool.ErrFull it returns the message's start, and a stream can go on.
func (c *metered) receiveFrame() (wire.Frame, error) {
	data, err := c.receive()
	return wire.FrameOf(data), err
}

// receive returns bytes that have been charged. With an error there are none, but see receiveFrame.
func (c *metered) receive() (mem.BufferSlice, error) {
	r := reception{metered: c, single: !c.method.ClientStreams, patience: c.server.Limits.ReadTimeout}
	err := r.read()
	if errors.Is(err, h2.ErrStalled) {
		err = refusal.New(refusal.SlowClient, "the next part of the request did not come within %s; "+
			"send it faster, or raise limits.read_timeout", units.Duration(r.patience))
	}
	if err != nil && !errors.Is(err, spool.ErrFull) {
		r.keep(0)
	}
	return r.data, err
}

// reception is one message on its way in.
type reception struct {
	*metered
	single   bool // the client sends one message
	patience time.Duration
	data     mem.BufferSlice // all of it charged
}

func (r *reception) read() error {
	var wait time.Duration // a stream may be idle for any time
	if r.single {
		wait = r.patience
	}
	prefix, err := r.ReadPrefix(wait)
	if errors.Is(err, io.EOF) && !r.single {
		return io.EOF
	} else if err != nil {
		return cutShort(err)
	}
	compressed, size := prefix[0] != 0, int64(binary.BigEndian.Uint32(prefix[1:]))
	if size > r.bound.size {
		return r.tooLarge("")
	}
	if err := r.collect(size); err != nil {
		if compressed {
			r.keep(0)
		}
		return err
	}
	if r.single {
		if _, err := r.ReadPrefix(r.patience); err == nil {
			return status.Error(codes.Internal, "this call takes one message, and got more")
		} else if !errors.Is(err, io.EOF) {
			return cutShort(err)
		}
	}
	if compressed {
		return r.decompress()
	}
	return nil
}

func (r *reception) collect(size int64) error {
	for got := int64(0); got < size; {
		n := min(size-got, max(firstPiece, min(got, maxPiece)))
		full := r.charge(n)
		piece, err := r.Read(int(n), r.patience)
		if err != nil {
			r.spool.Release(n)
			return cutShort(err)
		}
		if got += n; r.data == nil {
			r.data = piece
		} else {
			r.data = append(r.data, piece...)
		}
		if full != nil {
			r.keep(headSize)
			return r.skip(size - got)
		}
	}
	return nil
}

// skip passes over the rest of a message for which there is no room, so that the next can be read.
func (r *reception) skip(left int64) error {
	for ; left > 0 && !r.single; left -= firstPiece {
		piece, err := r.Read(int(min(left, firstPiece)), r.patience)
		if err != nil {
			return cutShort(err)
		}
		piece.Free()
	}
	return spool.ErrFull
}

// charge takes n bytes of the budget in any case, and says if they were not there to take.
func (r *reception) charge(n int64) error {
	if r.spool.Charge(n); !r.bound.keyless && !r.spool.Fits(0) {
		return spool.ErrFull
	}
	return nil
}

// keep frees all buffers but those that have the first size bytes.
func (r *reception) keep(size int) {
	n := 0
	for ; size > 0 && n < len(r.data); n++ {
		size -= r.data[n].Len()
	}
	r.spool.Release(int64(r.data[n:].Len()))
	r.data[n:].Free()
	r.data = r.data[:n]
}

func (r *reception) decompress() error {
	name := r.Field("grpc-encoding")
	compressor := encoding.GetCompressor(name)
	if name == "" || name == encoding.Identity {
		return status.Error(codes.Internal, "the message is marked as compressed, but the call names no encoding")
	} else if compressor == nil {
		return status.Errorf(codes.Unimplemented, "the encoding %.100q is unknown; use gzip or deflate", name)
	}
	packed := r.data.Reader()
	defer packed.Close()
	defer r.spool.Release(int64(r.data.Len()))
	r.data.Free()
	r.data = nil

	text, err := compressor.Decompress(packed)
	if err == nil {
		r.data, err = mem.ReadAll(&inflow{reception: r, text: text}, mem.DefaultBufferPool())
		if closer, ok := text.(io.Closer); ok {
			closer.Close()
		}
	}
	switch _, refused := errors.AsType[*refusal.Error](err); {
	case errors.Is(err, spool.ErrFull):
		r.keep(headSize)
	case err != nil && !refused:
		return status.Errorf(codes.Internal, "grpc: failed to decompress the message: %v", err)
	}
	return err
}

// inflow charges and bounds what a decompressor gives.
type inflow struct {
	*reception
	text io.Reader
	size int64
}

func (f *inflow) Read(p []byte) (int, error) {
	n, err := f.text.Read(p)
	full := f.charge(int64(n))
	switch f.size += int64(n); {
	case f.size > f.bound.size:
		return n, f.tooLarge(" once decompressed")
	case full != nil:
		return n, full
	}
	return n, err
}

func (c *metered) tooLarge(when string) error {
	return refusal.New(refusal.TooLarge, "the message is larger than max (%s)%s; %s",
		units.Bytes(c.bound.size), when, c.bound.advice)
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return status.Error(codes.Internal, "the request ended before its message was whole")
	}
	return err
}
