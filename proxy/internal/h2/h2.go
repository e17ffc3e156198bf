// Package h2 carries gRPC over HTTP/2: a server for every kind of call, and a client for unary ones.
// Messages are bytes to it. Frames and HPACK are parsed by golang.org/x/net/http2.
//
// It exists for speed, and for control of memory. grpc-go passes a call through a reader's and a writer's
// goroutine on each side, which doubles what a proxy adds to a short request, and it holds messages
// out of their owner's sight. Here a call's own goroutine writes it, and nothing is queued for writing.
package h2

import (
	"errors"
	"io"
	"math"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// What HTTP/2 assumes until it is told otherwise. Neither side here asks for another table or larger frames.
const (
	firstWindow = 1<<16 - 1
	frameSize   = 16 << 10
	headerTable = 4 << 10
	maxWindow   = math.MaxInt32
)

// PrefixSize is what comes before a gRPC message: whether it is compressed, and its length.
const PrefixSize = 5

// newFramer returns a framer whose frames are valid until the next is read.
func newFramer(in *input, maxHeader uint32) *http2.Framer {
	f := http2.NewFramer(nil, in)
	f.ReadMetaHeaders, f.MaxHeaderListSize = hpack.NewDecoder(headerTable, nil), maxHeader
	f.SetMaxReadFrameSize(frameSize)
	f.SetReuseFrames()
	return f
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
