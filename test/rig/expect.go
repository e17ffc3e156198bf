//go:build linux

package rig

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-gateway/berth/internal/api"
)

// For returns a view of a running Berth whose failures are a subtest's.
func (b *Berth) For(t testing.TB) *Berth {
	view := *b
	view.t = t
	return &view
}

// Explain returns why a model is where it is.
func (b *Berth) Explain(name string) (e api.Explanation) {
	b.t.Helper()
	b.GetJSON("/admin/v1/models/"+name+"/explain", &e)
	return e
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

// AwaitEvent returns the first event of this run of Berth, past or to come, that is of the kind,
// is about the model ("" for any) and has the phrase in its message.
func (b *Berth) AwaitEvent(kind api.EventKind, model, phrase string) api.Event {
	b.t.Helper()
	response, err := b.client.Get(b.URL + "/admin/v1/events")
	check(b.t, err)
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
			var e api.Event
			check(b.t, json.Unmarshal([]byte(data), &e))
			if e.Kind == kind && (model == "" || e.Model == model) && strings.Contains(e.Message, phrase) {
				return e
			}
		}
	}
	b.t.Fatalf("no %s event about %q says %q", kind, model, phrase)
	return api.Event{}
}

// Traffic has callers repeat call until stop, which fails the test if any call has failed or none was made.
func Traffic(t testing.TB, callers int, call func() error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	var calls atomic.Int64
	for range callers {
		group.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				if err := call(); err != nil {
					t.Errorf("after %d good calls: %v", calls.Load(), err)
					return
				}
				calls.Add(1)
			}
		})
	}
	stop = sync.OnceFunc(func() {
		cancel()
		if group.Wait(); calls.Load() == 0 {
			t.Error("no call was answered")
		}
	})
	t.Cleanup(stop)
	return stop
}

// Calls is a call for Traffic: a request that m must answer.
func (e *Endpoint) Calls(m Model) func() error {
	return func() error {
		_, err := e.Infer(m)
		return err
	}
}

// AwaitTrueLedger waits until Berth is at rest, and has booked what the GPUs really hold.
func (b *Berth) AwaitTrueLedger() {
	b.t.Helper()
	var err error
	defer func() {
		if err != nil {
			b.t.Log(err)
		}
	}()
	Eventually(b.t, "the ledger to match the GPUs", func() bool {
		err = b.options.GPUs.audit(b.Devices())
		return err == nil
	})
}

func (g *GPUs) audit(devices []api.Device) error {
	claims := g.Claims()
	for _, d := range devices {
		held, used := map[string]int64{}, int64(0)
		for _, c := range claims {
			if g.UUID(c.GPU) == d.ID {
				if used += c.Bytes; c.Kind != "leak" {
					held[c.Model] += c.Bytes
				}
			}
		}
		if booked := d.Ledger.ModelBytes + d.Ledger.ServerBytes + d.Ledger.LeakedBytes; !Near(booked, used) || d.Ledger.ReservedBytes != 0 {
			return fmt.Errorf("%s holds %d bytes, and its ledger is %+v", d.ID, used, d.Ledger)
		}
		for _, r := range d.Replicas {
			if r.State != api.ReplicaReady || r.InFlight != 0 || !Near(r.Bytes, held[r.Model]) {
				return fmt.Errorf("%s holds %d bytes, and is booked as %+v", r.Model, held[r.Model], r)
			}
			delete(held, r.Model)
		}
		if len(held) > 0 {
			return fmt.Errorf("%s holds %v, which is not booked", d.ID, held)
		}
	}
	return nil
}

// Near reports whether a size is within a tenth of the truth.
func Near(got, truth int64) bool { return max(got-truth, truth-got) <= truth/10 }
