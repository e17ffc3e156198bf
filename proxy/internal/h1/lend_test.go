//go:build linux

package h1

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"testing"

	"github.com/berth-gateway/berth/internal/address"
	"github.com/berth-gateway/berth/proxy/internal/connpool"
	"github.com/berth-gateway/berth/proxy/internal/spool"
)

func randomBody(t *testing.T, from *spool.Spool, size int) (*spool.Body, []byte) {
	data := make([]byte, size)
	rand.Read(data)
	body, err := from.Read(bytes.NewReader(data), int64(size), int64(size))
	if err != nil {
		t.Error(err)
	}
	return body, data
}

// There are more callers than pipes, and bodies that outgrow both a pipe and a socket's buffer.
func TestLargeBodiesArriveWhole(t *testing.T) {
	e, bodies := startEcho(t), spool.New(1<<30)
	var callers sync.WaitGroup
	for caller := range 12 {
		callers.Go(func() {
			for _, size := range []int{largeBody, 588<<10 + caller, 2<<20 + caller} {
				body, want := randomBody(t, bodies, size)
				resp, err := e.pool.Do(t.Context(), &Request{Method: http.MethodPost, Target: "/", Body: body})
				if err != nil {
					t.Error(err)
					return
				}
				if got, err := io.ReadAll(resp); err != nil || !bytes.Equal(got, want) {
					t.Errorf("a body of %d bytes came back as %d others, with error %v", size, len(got), err)
				}
				resp.Close()
				body.Close()
			}
		})
	}
	callers.Wait()
}

// sluggard accepts one connection, reads a request's head and gives its reply. It returns the unread body.
func sluggard(t *testing.T, reply string) (*Pool, <-chan io.Reader) {
	path := filepath.Join(t.TempDir(), "s")
	l, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	pool, unread := NewPool(connpool.Server{Addr: address.Unix(path), MaxRest: SafeRest}), make(chan io.Reader, 1)
	t.Cleanup(func() { l.Close(); pool.Close() })
	go func() {
		conn, _ := l.Accept()
		t.Cleanup(func() { conn.Close() })
		req, _ := http.ReadRequest(bufio.NewReader(conn))
		if reply == "hang up" {
			conn.Close()
			return
		}
		_, _ = io.WriteString(conn, reply)
		unread <- req.Body
	}()
	return pool, unread
}

func TestABodyThatIsReadLateHasNothingOfTheNext(t *testing.T) {
	for name, reply := range map[string]string{
		"refused":    "HTTP/1.1 504 Gateway Timeout\r\nContent-Length: 0\r\n\r\n",
		"unfinished": "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n",
		"broken":     "nonsense\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			pool, unread := sluggard(t, reply)
			body, want := randomBody(t, spool.New(1<<30), largeBody)
			if resp, err := pool.Do(t.Context(), &Request{Method: http.MethodPost, Target: "/", Body: body}); err == nil {
				resp.Close()
			}
			memory, _ := body.Bytes()
			body.Close()
			rand.Read(memory) // as the next body would
			if got, err := io.ReadAll(<-unread); err != nil || !bytes.Equal(got, want) {
				t.Errorf("the server read %d other bytes, with error %v", len(got), err)
			}
		})
	}
}

func TestABodyThatIsCutOffLeavesNothingForTheNext(t *testing.T) {
	bodies := spool.New(1 << 30)
	for range 16 {
		pool, _ := sluggard(t, "hang up")
		body, _ := randomBody(t, bodies, 1<<20)
		if _, err := pool.Do(t.Context(), &Request{Method: http.MethodPost, Target: "/", Body: body}); !errors.Is(err, connpool.ErrNotSent) {
			t.Errorf("got %v, want ErrNotSent", err)
		}
		body.Close()
	}
	TestLargeBodiesArriveWhole(t)
}
