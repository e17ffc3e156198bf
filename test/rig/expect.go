//go:build linux

package rig

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/berth-gateway/berth/internal/api"
)

// Check ends the test if there is an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Mentions fails the test for each phrase that text lacks.
func Mentions(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in: %s", phrase, text)
		}
	}
}

// WantReply ends the test unless a reply has that status, and the text in its body.
func WantReply(t testing.TB, reply *Reply, status int, text string) {
	t.Helper()
	if reply.Status != status || !strings.Contains(reply.Body, text) {
		t.Fatalf("got %.500v, want %d with %q", reply, status, text)
	}
}

// Refusal is the body of an error.
type Refusal struct {
	Error  string
	Plan   *api.Plan
	Header http.Header `json:"-"`
}

// Refuses sends a request for m, which must fail with that status and an error that has the phrases.
func (e *Endpoint) Refuses(m Model, status int, phrases ...string) Refusal {
	e.t.Helper()
	return e.RefusesPost("/v2/models/"+m.Name+"/infer", Request{Model: m, Input: []int64{1}}.JSON(), status, phrases...)
}

// RefusesPost is Refuses for any call.
func (e *Endpoint) RefusesPost(path, body string, status int, phrases ...string) Refusal {
	e.t.Helper()
	reply := e.Post(path, body)
	refusal := Refusal{Header: reply.Header}
	if err := json.Unmarshal([]byte(reply.Body), &refusal); err != nil || reply.Status != status {
		e.t.Fatalf("%s gave %v, want status %d and a JSON error", path, reply, status)
	}
	Mentions(e.t, refusal.Error, phrases...)
	return refusal
}
