package lean

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"
)

// mirror answers with all that a handler can see of a request, in the way that its path asks for.
func mirror(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	switch r.URL.Path {
	case "/unread":
		w.Header().Set("X-Text", "two\r\nlines")
		w.WriteHeader(http.StatusTeapot)
	case "/unchanged":
		w.WriteHeader(http.StatusNotModified)
	case "/short":
		w.Header().Set("Content-Length", "9")
		fmt.Fprint(w, "four")
	case "/slow":
		time.Sleep(2 * watchAfter)
		fmt.Fprint(w, r.Context().Err())
	default:
		body, err := io.ReadAll(r.Body)
		fmt.Fprintln(w, r.Method, r.RequestURI, r.URL.Path, r.URL.RawQuery, r.Host, r.Header, r.ContentLength, err)
		w.(http.Flusher).Flush()
		fmt.Fprint(w, string(body))
	}
}

type server interface {
	Serve(net.Listener) error
	Close() error
}

// converse sends text and then a last request, and returns each reply.
func converse(t *testing.T, s server, text string) (replies []string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = s.Serve(l) }()
	defer s.Close()
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	go fmt.Fprint(conn, text, "GET /last HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n")
	for in := bufio.NewReader(conn); ; {
		resp, err := http.ReadResponse(in, nil)
		if err != nil {
			return replies
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		replies = append(replies, fmt.Sprint(resp.Status, resp.Header["X-Text"], string(body), err == nil))
	}
}

var conversations = []string{
	"POST /a?b=%20 HTTP/1.1\r\nhost: h\r\nx-a:1\r\nX-B: \t2 \r\nX-A: 3\r\nContent-Length: 2\r\n\r\nhiGET /b HTTP/1.1\r\nHost: i\r\n\r\n",
	"POST /large HTTP/1.1\r\nHost: h\r\nConnection: Keep-Alive\r\nContent-Length: 100000\r\n\r\n" + strings.Repeat("x", 100000),
	"POST /unread HTTP/1.1\r\nHost: h\r\nContent-Length: 27\r\n\r\nGET /a HTTP/1.1\r\nHost:h\r\n\r\n",
	"POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\nhi\r\n",
	"GET /unchanged HTTP/1.1\r\nHost: h\r\n\r\n",
	"GET /short HTTP/1.1\r\nHost: h\r\n\r\n",
	"GET /slow HTTP/1.1\r\nHost: h\r\n\r\n",
	"GET /a%2Fb HTTP/1.1\r\nHost: h\r\n\r\n",
	"GET /a HTTP/1.1\nHost: h\n\n",
	"GET /a HTTP/1.1\r\nHost: h\r\nX-Long: " + strings.Repeat("x", 2*readBuffer) + "\r\n\r\n",
	"GET /a HTTP/1.1\r\nHost: h\r\nX-Folded: a\r\n b\r\n\r\n",
	"GET /a HTTP/1.1\r\n\r\n",
	"GET /a HTTP/1.1\r\nHost: h\r\nHost: i\r\n\r\n",
	"POST /a HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\nx",
	"POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 3\r\ntransfer-encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n",
	"POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nxx",
	"POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: +1\r\n\r\nx",
	"POST /a HTTP/1.1\r\nHost: h\r\nContent-Length : 1\r\n\r\nx",
}

func TestConversationsGoAsWithNetHTTP(t *testing.T) {
	full := func() *http.Server {
		return &http.Server{Handler: http.HandlerFunc(mirror), ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute, ErrorLog: log.Default()}
	}
	for _, text := range conversations {
		if got, want := converse(t, New(full()), text), converse(t, full(), text); !reflect.DeepEqual(got, want) || len(want) == 0 {
			t.Errorf("%.200q\ngave %.300q\nwant %.300q", text, got, want)
		}
	}
}

func FuzzAHeadThatIsTakenReadsAsInNetHTTP(f *testing.F) {
	for _, text := range conversations {
		f.Add([]byte(text[:min(len(text), 200)]))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		head, _, found := bytes.Cut(text, []byte("\r\n\r\n"))
		var got request
		got.blank = http.Request{URL: &got.url, Header: http.Header{}}
		if !found || !got.parse(text[:len(head)+4]) {
			return
		}
		want, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(text)))
		if err != nil {
			t.Fatal(err)
		}
		show := func(r *http.Request) string {
			return fmt.Sprintf("%q %d", []any{r.Method, r.RequestURI, r.URL.Path, r.URL.RawQuery, r.Host, r.Header}, r.ContentLength)
		}
		if show(&got.Request) != show(want) {
			t.Errorf("got %s, want %s", show(&got.Request), show(want))
		}
	})
}
