//go:build linux

package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// Endpoint calls a server that speaks Triton's protocol, over plain HTTP.
type Endpoint struct {
	HTTP, GRPC string // host:port
	URL        string // http://HTTP
	Key        string // sent as a bearer token, if set

	t      testing.TB
	client *http.Client
}

// NewEndpoint is for a server that the rig did not start.
func NewEndpoint(t testing.TB, httpAddr, grpcAddr string) Endpoint {
	client := &http.Client{Timeout: Patience, Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}}
	t.Cleanup(client.CloseIdleConnections)
	return Endpoint{HTTP: httpAddr, GRPC: grpcAddr, URL: "http://" + httpAddr, t: t, client: client}
}

// Reply is a whole HTTP response. As an error, it is one that is not a success.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

func (r *Reply) Error() string { return fmt.Sprintf("HTTP %d: %s", r.Status, r.Body) }

// Do sends a request. Any reply, whatever its status, is no error.
func (e *Endpoint) Do(ctx context.Context, method, path, body string) (*Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, e.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if e.Key != "" {
		request.Header.Set("Authorization", "Bearer "+e.Key)
	}
	response, err := e.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return &Reply{Status: response.StatusCode, Header: response.Header, Body: string(text)}, err
}

// Get returns the reply to a GET, whatever its status.
func (e *Endpoint) Get(path string) *Reply { e.t.Helper(); return e.must(http.MethodGet, path, "") }

// Post returns the reply to a POST, whatever its status.
func (e *Endpoint) Post(path, body string) *Reply {
	e.t.Helper()
	return e.must(http.MethodPost, path, body)
}

// GetJSON decodes the reply to a GET, which must succeed.
func (e *Endpoint) GetJSON(path string, result any) { e.t.Helper(); e.decode(e.Get(path), result) }

// PostJSON decodes the reply to a POST, which must succeed. result may be nil.
func (e *Endpoint) PostJSON(path, body string, result any) {
	e.t.Helper()
	e.decode(e.Post(path, body), result)
}

func (e *Endpoint) must(method, path, body string) *Reply {
	e.t.Helper()
	reply, err := e.Do(context.Background(), method, path, body)
	check(e.t, err)
	return reply
}

func (e *Endpoint) decode(reply *Reply, result any) {
	e.t.Helper()
	if reply.Status != http.StatusOK {
		e.t.Fatal(reply)
	}
	if result != nil {
		check(e.t, json.Unmarshal([]byte(reply.Body), result))
	}
}

// await waits for a server to answer 200 at path, and reports false if it ends first.
func (e *Endpoint) await(path string, ended <-chan struct{}) bool {
	e.t.Helper()
	Eventually(e.t, path, func() bool {
		reply, err := e.Do(context.Background(), http.MethodGet, path, "")
		return closed(ended) || err == nil && reply.Status == http.StatusOK
	})
	return !closed(ended)
}

// Request is an inference request for a Model.
type Request struct {
	Model      Model
	Version    int // 0 leaves the choice to the server
	Input      []int64
	Parameters map[string]any // delay_ms, fail, sequence_id, sequence_start, priority, ...
}

// Answer is a Model's response.
type Answer struct {
	Output  []int64
	GPU     string // the UUID of the one that it claimed; "" for none
	PID     int    // of the worker
	Version int
	Header  http.Header
}

// MustInfer is Infer that fails the test.
func (e *Endpoint) MustInfer(m Model, input ...int64) Answer {
	e.t.Helper()
	answer, err := e.Infer(m, input...)
	check(e.t, err)
	return answer
}

// Infer sends input, or some if there is none, and checks that m is what answered.
func (e *Endpoint) Infer(m Model, input ...int64) (Answer, error) {
	if len(input) == 0 {
		input = []int64{1, 2, 3}
	}
	answer, err := e.Send(context.Background(), Request{Model: m, Input: input})
	if want := m.WantOf(answer.Version, input...); err == nil && !slices.Equal(answer.Output, want) {
		err = fmt.Errorf("%s answered %v to %v, want %v", m.Name, answer.Output, input, want)
	}
	return answer, err
}

// Send sends a request and leaves the answer unchecked. A refusal is a *Reply.
func (e *Endpoint) Send(ctx context.Context, r Request) (Answer, error) {
	path := "/v2/models/" + r.Model.Name
	if r.Version != 0 {
		path += fmt.Sprint("/versions/", r.Version)
	}
	reply, err := e.Do(ctx, http.MethodPost, path+"/infer", r.JSON())
	if err != nil {
		return Answer{}, err
	}
	if reply.Status != http.StatusOK {
		return Answer{Header: reply.Header}, reply
	}
	return parseAnswer(reply)
}

// JSON returns the request's HTTP body.
func (r Request) JSON() string {
	shape := []int{len(r.Input)}
	if r.Model.MaxBatch > 0 {
		shape = []int{1, len(r.Input)}
	}
	body := map[string]any{"inputs": []any{map[string]any{"name": "INPUT", "datatype": "INT64", "shape": shape, "data": r.Input}}}
	if r.Parameters != nil {
		body["parameters"] = r.Parameters
	}
	text, _ := json.Marshal(body)
	return string(text)
}

func parseAnswer(reply *Reply) (Answer, error) {
	var body struct {
		Version int `json:"model_version,string"`
		Outputs []struct {
			Name string
			Data json.RawMessage
		}
	}
	err := json.Unmarshal([]byte(reply.Body), &body)
	answer := Answer{Version: body.Version, Header: reply.Header}
	targets := map[string]any{"OUTPUT": &answer.Output, "GPU": &[]any{&answer.GPU}, "PID": &[]any{&answer.PID}}
	for _, output := range body.Outputs {
		if err == nil {
			err = json.Unmarshal(output.Data, targets[output.Name])
		}
	}
	return answer, err
}
