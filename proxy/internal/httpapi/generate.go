package httpapi

import (
	"bytes"
	"encoding/json"
	"regexp"

	"github.com/berth-gateway/berth/proxy/internal/gateway"
)

// On the generate routes Triton 2.51 gives a model's own error as a 400, like a bad request,
// or as an event if the reply has begun. Either may tell of a dead worker or of too little memory.

// quotesRequest matches the 400s that repeat a client's words, and so must not be taken for the model's.
var quotesRequest = regexp.MustCompile(`^(parameter '|Converting keyword: |\[request id: )`)

// errorEvent is an error that has gone to the client as an event, in a reply that is whole.
type errorEvent string

func (e errorEvent) Error() string { return string(e) }

// eventScanner finds the last error in a stream of events, however that is cut into reads.
type eventScanner struct {
	line []byte // so far, up to eventBuffer
	last errorEvent
}

func (s *eventScanner) scan(data []byte) {
	for piece := range bytes.Lines(data) {
		s.line = append(s.line, piece[:min(len(piece), eventBuffer-len(s.line))]...)
		if !bytes.HasSuffix(piece, []byte("\n")) {
			return
		}
		if bytes.HasPrefix(s.line, []byte(`data: {"error":`)) {
			var event map[string]string // with more keys, it is a response with an output of that name
			if json.Unmarshal(s.line[len("data: "):], &event) == nil && len(event) == 1 {
				s.last = errorEvent(event["error"])
			}
		}
		s.line = s.line[:0]
	}
}

// failure is what Send returns for a stream that has ended.
func (s *eventScanner) failure() error {
	if s.last == "" {
		return nil
	}
	return &gateway.Failure{Stage: gateway.Replying, Err: s.last, Answered: true, Text: string(s.last), Internal: true}
}
