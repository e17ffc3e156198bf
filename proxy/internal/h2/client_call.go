package h2

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errNoStatus = errors.New("the reply has no gRPC status")

// clientCall is a clientConn's stream.
type clientCall struct {
	id     uint32
	credit int64 // what the server has added to the stream's window, less what has been sent
	taken  bool  // the server may have all of the request

	begun, ended bool // the reply has
	reply        Reply
	data         queue
}

func (c *clientCall) receive(frame http2.Frame) error {
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		return c.receiveFields(f)
	case *http2.DataFrame:
		if f.StreamEnded() || !c.begun {
			return errNoStatus
		}
		if len(f.Data()) >= maxWindow-c.data.size {
			return errors.New("the reply is larger than a message can be")
		}
		c.data.push(f.Data())
	case *http2.WindowUpdateFrame:
		c.credit += int64(f.Increment)
	case *http2.RSTStreamFrame:
		c.taken = c.taken && f.ErrCode != http2.ErrCodeRefusedStream
		return fmt.Errorf("the server reset the call with %v", f.ErrCode)
	}
	return nil
}

// receiveFields takes the reply's header, its trailer, or an error's fields that are both.
func (c *clientCall) receiveFields(f *http2.MetaHeadersFrame) error {
	if code := f.PseudoValue("status"); !c.begun && code != "200" {
		return fmt.Errorf("the reply is not gRPC: it has HTTP status %.10q", code)
	}
	md, err := metadataOf(f.Fields)
	if c.begun = true; err != nil || !f.StreamEnded() {
		c.reply.Header = md
		return err
	}
	code, err := strconv.ParseUint(valueOf(f.Fields, "grpc-status"), 10, 31)
	if err != nil {
		return errNoStatus
	}
	if c.ended, c.reply.Trailer = true, md; codes.Code(code) != codes.OK {
		c.reply.Status = status.New(codes.Code(code), unescape(valueOf(f.Fields, "grpc-message")))
	}
	return nil
}

// result returns the reply of a call that has ended.
func (c *clientCall) result() (Reply, error) {
	reply := c.reply
	if reply.Status != nil {
		return reply, nil
	}
	if c.data.size < PrefixSize {
		return Reply{}, errors.New("the reply has no message")
	}
	var prefix [PrefixSize]byte
	if c.data.read(prefix[:]); prefix[0] != 0 || int64(binary.BigEndian.Uint32(prefix[1:])) != int64(c.data.size) {
		return Reply{}, errors.New("the reply is not one whole and uncompressed message")
	}
	reply.Message = c.data.take(c.data.size)
	return reply, nil
}
