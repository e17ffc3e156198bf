package h2

import (
	"cmp"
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

	sent    bool // all of the request has been written
	refused bool // the server says that it has not looked at it
	begun   bool // some of the reply has come
	ended   bool // and no more of it is wanted
	trailer bool // it has ended as a reply should

	reply Reply
	data  queue
}

func (c *clientCall) mayHaveRun() bool { return c.begun || c.sent && !c.refused }

// closed reports whether both sides have ended the stream.
func (c *clientCall) closed() bool { return c.sent && c.trailer }

// These are gRPC's codes for refusals in HTTP's terms, which mostly come from a proxy before the server.
// Unavailable and Canceled are no answer: they say only that the server was not reached, or has gone.
var (
	codeOfStatus = map[string]codes.Code{
		"400": codes.Internal, "401": codes.Unauthenticated, "403": codes.PermissionDenied, "404": codes.Unimplemented,
		"429": codes.Unavailable, "502": codes.Unavailable, "503": codes.Unavailable, "504": codes.Unavailable,
	}
	codeOfReset = map[http2.ErrCode]codes.Code{
		http2.ErrCodeRefusedStream: codes.Unavailable, http2.ErrCodeCancel: codes.Canceled,
		http2.ErrCodeEnhanceYourCalm: codes.ResourceExhausted, http2.ErrCodeInadequateSecurity: codes.PermissionDenied,
	}
)

func (c *clientCall) turnedDown(code codes.Code, text string) error {
	if code == codes.Unavailable || code == codes.Canceled {
		return errors.New(text)
	}
	c.ended, c.reply.Status = true, status.New(code, text)
	return nil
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
		c.refused = f.ErrCode == http2.ErrCodeRefusedStream
		code := cmp.Or(codeOfReset[f.ErrCode], codes.Internal)
		return c.turnedDown(code, "the server reset the call with "+f.ErrCode.String())
	}
	return nil
}

// receiveFields takes the reply's header, its trailer, or an error's fields that are both.
func (c *clientCall) receiveFields(f *http2.MetaHeadersFrame) error {
	if code := f.PseudoValue("status"); !c.begun && !isGRPC(valueOf(f.Fields, "content-type")) {
		text := fmt.Sprintf("the server's address answered with HTTP status %.10q, and not in gRPC", code)
		return c.turnedDown(cmp.Or(codeOfStatus[code], codes.Unknown), text)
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
	if c.ended, c.trailer, c.reply.Trailer = true, true, md; codes.Code(code) != codes.OK {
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
