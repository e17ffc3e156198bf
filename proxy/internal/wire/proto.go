package wire

import (
	"encoding/binary"
	"iter"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers of Triton's grpc_service.proto.
const (
	requestModel, requestVersion              = 1, 2
	requestInputs, requestOutputs             = 5, 6
	inferID, inferParams                      = 3, 4 // in requests and responses alike
	responseOutputs                           = 5
	streamError, streamResponse               = 1, 2
	inputParams, outputParams                 = 4, 2
	entryKey, entryValue                      = 1, 2
	paramBool, paramInt, paramText, paramUint = 1, 2, 3, 5
)

// Request is the head of a ModelInferRequest.
type Request struct {
	Model, Version, ID string
	Params
}

// Request reads f as a ModelInferRequest. It reports false if f is not protobuf.
func (f *Frame) Request() (req Request, ok bool) {
	m := open(f)
	defer m.reader.Close()
	for field := range m.fields() {
		switch field.number {
		case requestModel:
			req.Model = field.text()
		case requestVersion:
			req.Version = field.text()
		case inferID:
			req.ID = field.text()
		case inferParams:
			req.set(field.parameter())
		case requestInputs:
			req.SharedMemory = field.namesRegion(inputParams) || req.SharedMemory
		case requestOutputs:
			req.SharedMemory = field.namesRegion(outputParams) || req.SharedMemory
		}
	}
	return req, !*m.broken
}

// Response is the head of a ModelStreamInferResponse.
type Response struct {
	ID       string
	Error    string
	Executed bool // it comes from the model, and not from a refusal at submission
	Final    bool // nothing more will come for its request
	Empty    bool // it has neither an error nor outputs
}

// Response reads f as a ModelStreamInferResponse.
func (f *Frame) Response() Response {
	m := open(f)
	defer m.reader.Close()
	resp := Response{Final: true, Empty: true}
	for field := range m.fields() {
		switch field.number {
		case streamError:
			resp.Error = field.text()
		case streamResponse:
			resp.read(field.message)
		}
	}
	resp.Empty = resp.Empty && resp.Error == ""
	return resp
}

func (r *Response) read(m message) {
	for field := range m.fields() {
		switch field.number {
		case inferID:
			r.ID = field.text()
		case responseOutputs:
			r.Empty = false
		case inferParams:
			if key, value := field.parameter(); key == "triton_final_response" {
				r.Executed, r.Final = true, value == true
			}
		}
	}
}

// message is a stretch of a frame, which is read once, from front to back.
type message struct {
	reader *mem.Reader
	end    int // what the reader has left when the stretch is over
	broken *bool
}

// field is a number, or a stretch that holds a string or another message.
type field struct {
	message
	number protowire.Number
	kind   protowire.Type
	varint uint64
}

func open(f *Frame) message { return message{reader: f.data.Reader(), broken: new(bool)} }

func (m message) left() int { return m.reader.Remaining() - m.end }

// fields yields each string and message. Like protobuf's own parsers it passes over a
// field of the wrong type, or Berth could be shown one model's name and Triton another.
func (m message) fields() iter.Seq[field] {
	return func(yield func(field) bool) {
		for f := range m.all() {
			if f.kind == protowire.BytesType && !yield(f) {
				return
			}
		}
	}
}

// all yields each field, and skips whatever the caller leaves of it.
func (m message) all() iter.Seq[field] {
	return func(yield func(field) bool) {
		for m.left() > 0 && !*m.broken {
			f, ok := m.next()
			if !ok {
				*m.broken = true
				return
			}
			if !yield(f) {
				return
			}
			_, _ = m.reader.Discard(max(f.left(), 0)) // next has checked the length
		}
	}
}

func (m message) next() (f field, ok bool) {
	tag, err := binary.ReadUvarint(m.reader)
	number, kind := protowire.DecodeTag(tag)
	if err != nil || !number.IsValid() { // C++ would cut a tag that is too large down to another
		return f, false
	}
	f = field{message: m, number: number, kind: kind}
	var length uint64
	switch kind {
	case protowire.VarintType:
		f.varint, err = binary.ReadUvarint(m.reader)
	case protowire.BytesType:
		length, err = binary.ReadUvarint(m.reader)
	case protowire.Fixed32Type:
		length = 4
	case protowire.Fixed64Type:
		length = 8
	default:
		return f, false
	}
	if err != nil || m.left() < 0 || length > uint64(m.left()) {
		return f, false
	}
	f.end = m.reader.Remaining() - int(length)
	return f, true
}

// text reads a string. A very long one is cut short.
func (m message) text() string {
	var small [64]byte
	buf := small[:]
	if n := m.left(); n > len(buf) {
		buf = make([]byte, min(n, maxText))
	} else {
		buf = buf[:n]
	}
	n, _ := m.reader.Read(buf) // the bytes are in memory
	return string(buf[:n])
}

// parameter reads an entry of a map of InferParameter.
func (m message) parameter() (key string, value any) {
	for f := range m.fields() {
		switch f.number {
		case entryKey:
			key = f.text()
		case entryValue:
			value = f.choice()
		}
	}
	return key, value
}

func (m message) choice() (value any) {
	for f := range m.all() {
		switch f.number {
		case paramBool:
			value = f.varint != 0
		case paramInt, paramUint:
			value = f.varint
		case paramText:
			value = f.text()
		}
	}
	return value
}

// namesRegion reports whether a tensor's parameters put it in shared memory.
func (m message) namesRegion(params protowire.Number) (found bool) {
	for f := range m.fields() {
		if f.number == params {
			key, _ := f.parameter()
			found = found || key == regionKey
		}
	}
	return found
}
