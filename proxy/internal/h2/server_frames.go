package h2

import (
	"errors"
	"io"

	"golang.org/x/net/http2"
)

const (
	errProtocol    = http2.ConnectionError(http2.ErrCodeProtocol)
	errFlowControl = http2.ConnectionError(http2.ErrCodeFlowControl)
)

// readFrames acts on the client's frames, and returns why it cannot go on.
func (c *serverConn) readFrames() error {
	for {
		frame, err := c.framer.ReadFrame()
		if err == nil {
			err = c.handle(frame)
		}
		if err == nil {
			continue
		}
		fault, ok := errors.AsType[http2.StreamError](err)
		if !ok {
			return err
		}
		c.drop(fault.StreamID)
		c.control(func(o *output) { o.reset(fault.StreamID, fault.Code) })
	}
}

// handle passes over the frames of a stream that is not open, since they may have crossed its end.
func (c *serverConn) handle(frame http2.Frame) error {
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		return c.openStream(f)
	case *http2.DataFrame:
		return c.receiveData(f)
	case *http2.WindowUpdateFrame:
		return c.streams.widen(f.StreamID, int64(f.Increment))
	case *http2.RSTStreamFrame:
		c.drop(f.StreamID)
	case *http2.SettingsFrame:
		if !f.IsAck() {
			return c.applySettings(f)
		}
	case *http2.PingFrame:
		switch {
		case !f.IsAck():
			c.control(func(o *output) { o.ping(http2.FlagPingAck, f.Data) })
		case f.Data == warningPing:
			c.parting.confirm()
		case f.Data == lastPing:
			return io.EOF
		}
	case *http2.PushPromiseFrame:
		return errProtocol
	}
	return nil
}

func (c *serverConn) openStream(f *http2.MetaHeadersFrame) error {
	c.startHandler()
	s := newStream(c, f)
	if open, err := c.streams.add(s); !open {
		s.cancel()
		return err
	}
	c.arrived = s
	return nil
}

func (c *serverConn) receiveData(f *http2.DataFrame) error {
	// The streams' windows bound what is held, so the connection's is given back as it is used.
	if c.received += f.Length; c.received >= connWindow/4 {
		c.control(func(o *output) { o.windowUpdate(0, c.received) })
		c.received = 0
	}
	s := c.streams.get(f.StreamID)
	if s == nil {
		return nil
	}
	room, code := s.inbox.put(f.Data(), int(f.Length), f.StreamEnded())
	if code != http2.ErrCodeNo {
		return http2.StreamError{StreamID: f.StreamID, Code: code}
	}
	s.giveRoom(room)
	return nil
}

func (c *serverConn) drop(id uint32) {
	if s := c.streams.remove(id); s != nil {
		s.cancel()
	}
}

func (c *serverConn) applySettings(f *http2.SettingsFrame) error {
	window := int64(-1)
	err := f.ForeachSetting(func(s http2.Setting) error {
		if s.ID == http2.SettingInitialWindowSize {
			window = int64(s.Val)
		}
		return s.Valid()
	})
	if err != nil {
		return err
	}
	c.control(func(o *output) {
		_ = f.ForeachSetting(func(s http2.Setting) error {
			if s.ID == http2.SettingHeaderTableSize {
				o.encoder.SetMaxDynamicTableSize(s.Val) // the encoder keeps to its own limit
			}
			return nil
		})
		if window >= 0 {
			c.streams.resize(window)
		}
		o.settings(http2.FlagSettingsAck)
	})
	return nil
}
