package openai

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/berth-gateway/berth/proxy/internal/gateway"
	"github.com/berth-gateway/berth/proxy/internal/h1"
	"github.com/berth-gateway/berth/proxy/internal/spool"
	"github.com/berth-gateway/berth/proxy/internal/upstream"
)

const (
	eventsType = "text/event-stream"
	// maxEvent has room for the last event of /v1/responses, which repeats the whole answer.
	maxEvent = 16 << 20
	maxError = 64 << 10
)

// forward sends the request to a server that speaks the API itself.
func (r *Request) forward(ctx context.Context, server *upstream.Server) error {
	if server.Reranks && r.route == Embeddings { // llama-server would answer with whatever follows the score in memory
		return invalid("model '%s' is a reranker, and gives no vectors; call %s, or use an embedder",
			r.call.Model, Rerank)
	}
	req, err := r.outgoing()
	if err != nil {
		return err
	}
	resp, err := server.Pool.Do(ctx, req)
	if err != nil {
		return gateway.Unanswered(err)
	}
	defer resp.Close()
	switch {
	case resp.Status != http.StatusOK:
		// It is no Failure, whatever its status: a server that answers is alive, and one that is not will end.
		body, _ := io.ReadAll(io.LimitReader(resp, maxError)) // the status tells enough
		return r.serverError(resp.Status, resp.Get("Server"), body)
	case strings.HasPrefix(resp.Get("Content-Type"), eventsType):
		resp.EndsConnection() // llama-server does, and a request that crossed that close would look like one that ran
		return r.relayEvents(resp)
	}
	return r.relayWhole(resp)
}

// relayWhole takes in all of a reply first, so that a server that dies meanwhile can be replaced.
func (r *Request) relayWhole(resp *h1.Response) error {
	buffers := r.call.Spool()
	reply, err := buffers.Read(resp, resp.Length, buffers.Most())
	_, disk := errors.AsType[*spool.DiskError](err)
	if disk || errors.Is(err, spool.ErrFull) || errors.Is(err, spool.ErrTooLarge) {
		return gateway.NoRoomForReply(buffers)
	} else if err != nil {
		return &gateway.Failure{Stage: gateway.Sent, Err: err}
	}
	defer reply.Close()
	r.call.ServerDone(true)
	readReport(reply.Reader()).addTo(&r.call.Tokens)
	r.call.Finish()
	r.begin(resp.Get("Content-Type"), reply.Len())
	_, err = reply.WriteTo(r.client)
	return hungUp(err)
}

// relayEvents passes on whole events only, so that an error can follow any of them.
func (r *Request) relayEvents(resp *h1.Response) error {
	events := bufio.NewScanner(resp)
	events.Buffer(nil, maxEvent)
	events.Split(func(data []byte, atEnd bool) (int, []byte, error) {
		if n := eventLength(data); n > 0 {
			return n, data[:n], nil
		} else if atEnd && len(data) > 0 && events.Err() == nil {
			return len(data), data, nil
		}
		return 0, nil, nil
	})
	stage := gateway.Sent
	for ; events.Scan(); stage = gateway.Replying {
		if stage == gateway.Sent {
			r.begin(resp.Get("Content-Type"), -1)
		}
		report := readEvent(events.Bytes())
		report.addTo(&r.call.Tokens)
		if report.onlyUsage() && !r.content.wantsUsage {
			continue // vLLM is told to send it always, and a client that has not asked expects choices
		}
		if err := r.emit(events.Bytes()); err != nil {
			return err
		}
	}
	switch err := events.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return &Error{
			Status: http.StatusBadGateway, Message: "the model's server sent an event of over 16 MiB", final: true,
		}
	case err != nil:
		return &gateway.Failure{Stage: stage, Err: err}
	case stage == gateway.Sent:
		r.begin(resp.Get("Content-Type"), 0)
	}
	return nil
}

// eventLength returns the length of the first event, with the empty line that ends it, or 0.
func eventLength(data []byte) (n int) {
	for line := range bytes.Lines(data) {
		if n += len(line); string(line) == "\n" || string(line) == "\r\n" {
			return n
		}
	}
	return 0
}

// emit sends one event, and times the first that is more than a comment.
func (r *Request) emit(event []byte) error {
	if bytes.HasPrefix(event, []byte("data: [DONE]")) { // clients do not wait for more
		r.call.Finish()
	}
	_, err := r.client.Write(event)
	r.client.Flush()
	if r.call.FirstToken == 0 && event[0] != ':' {
		r.call.FirstToken = time.Since(r.call.Started)
	}
	return hungUp(err)
}
