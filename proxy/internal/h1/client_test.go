package h1

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-gateway/berth/proxy/internal/connpool"
)

// echo is a server that returns each body, and a pool for it.
type echo struct {
	*httptest.Server
	pool   *Pool
	opened atomic.Int32
	closed chan struct{}
}

func startEcho(t *testing.T) *echo {
	e := &echo{closed: make(chan struct{}, 128)}
	e.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); string(body) {
		case "die":
			panic(http.ErrAbortHandler)
		case "hang":
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		default:
			_, _ = w.Write(body)
		}
	}))
	e.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			e.opened.Add(1)
		case http.StateClosed:
			e.closed <- struct{}{}
		}
	}
	e.Start()
	e.pool = NewPool(connpool.Server{Addr: e.Listener.Addr().String(), MaxRest: SafeRest})
	t.Cleanup(e.Close)
	t.Cleanup(e.pool.Close)
	return e
}

func (e *echo) send(ctx context.Context, body string) (*Response, error) {
	return e.pool.Do(ctx, &Request{Method: http.MethodPost, Target: "/", Body: Bytes(body)})
}

func (e *echo) check(t *testing.T, body string, connections int32) {
	t.Helper()
	resp, err := e.send(t.Context(), body)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Close()
	if got, err := io.ReadAll(resp); err != nil || string(got) != body || e.opened.Load() != connections {
		t.Fatalf("got %.40q and %v on connection %d, want connection %d", got, err, e.opened.Load(), connections)
	}
}

func TestAConnectionIsReusedOnlyAfterAWholeReply(t *testing.T) {
	e := startEcho(t)
	for _, size := range []int{0, 1, smallBody, smallBody + 1, 1 << 20} {
		e.check(t, strings.Repeat("x", size), 1)
	}
	resp, err := e.send(t.Context(), "unread")
	if err != nil {
		t.Fatal(err)
	}
	resp.Close()
	e.check(t, "next", 2)
}

func TestAConnectionThatTheServerClosedIsNotUsed(t *testing.T) {
	e := startEcho(t)
	e.check(t, "first", 1)
	e.CloseClientConnections()
	<-e.closed
	time.Sleep(50 * time.Millisecond) // a connection that has only just been used is not checked
	e.check(t, "second", 2)
}

func TestAnIdleConnectionIsDroppedBeforeAServerWouldCloseIt(t *testing.T) {
	if SafeRest >= 5*time.Second {
		t.Error("a server that waits 5 s would be first")
	}
	const rest = 50 * time.Millisecond
	e := startEcho(t)
	e.pool = NewPool(connpool.Server{Addr: e.Listener.Addr().String(), MaxRest: rest})
	t.Cleanup(e.pool.Close)
	e.check(t, "first", 1)
	<-e.closed // by the pool, since this server would wait for ever

	e.check(t, "second", 2)
	time.Sleep(rest) // as between two sweeps
	e.check(t, "third", 3)
}

func TestOnlyARequestThatCannotHaveRunIsNotSent(t *testing.T) {
	e := startEcho(t)
	if _, err := e.send(t.Context(), "die"); err == nil || errors.Is(err, connpool.ErrNotSent) {
		t.Errorf("a request that the server read got %v", err)
	}
	e.Close()
	if _, err := e.send(t.Context(), "x"); !errors.Is(err, connpool.ErrNotSent) {
		t.Errorf("a request to no server got %v", err)
	}
}

func TestACancelledRequestClosesItsConnection(t *testing.T) {
	e := startEcho(t)
	ctx, cancel := context.WithCancel(t.Context())
	resp, err := e.send(ctx, "hang")
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Close()
	if _, err := io.ReadAll(resp); err == nil {
		t.Error("the reply seemed whole")
	}
	<-e.closed
}
