package tritonclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

type httpClient struct {
	base
	root   url.URL
	client *http.Client
	owned  bool
}

// NewHTTP returns a client for Triton's HTTP port at addr, which is "HOST:PORT"
// or a URL such as "https://example.com/triton". It connects at the first call.
func NewHTTP(addr string, opts ...Option) (Client, error) {
	o, err := newClientOptions(opts)
	switch {
	case err != nil:
		return nil, err
	case o.conn != nil || o.dialOptions != nil:
		return nil, badInput("WithConn and WithDialOptions are for NewGRPC")
	}
	root, err := rootURL(addr, o.tls != nil)
	if err != nil {
		return nil, err
	}
	c := &httpClient{base: newBase(o), root: *root, client: o.httpClient, owned: o.httpClient == nil}
	if c.owned {
		c.client = &http.Client{
			Transport: &http.Transport{
				Proxy:               http.ProxyFromEnvironment,
				DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
				TLSClientConfig:     o.tls,
				TLSHandshakeTimeout: connectTimeout,
				MaxIdleConnsPerHost: 256,
				WriteBufferSize:     writeBufferSize,
				IdleConnTimeout:     90 * time.Second,
			},
			// Following a redirect can turn a POST into a GET, or take a key elsewhere.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
	}
	return c, nil
}

func rootURL(addr string, secure bool) (*url.URL, error) {
	switch {
	case strings.Contains(addr, "://"):
	case secure:
		addr = "https://" + addr
	default:
		addr = "http://" + addr
	}
	root, err := url.Parse(addr)
	switch {
	case err != nil || root.Host == "" || root.Scheme != "http" && root.Scheme != "https":
		return nil, badInput("HTTP address %q: write it as HOST:PORT, or as an http or https URL", addr)
	case secure && root.Scheme == "http":
		return nil, badInput("WithTLS needs an https address, not %q", addr)
	}
	root.Path, root.RawPath = strings.TrimRight(root.Path, "/"), strings.TrimRight(root.RawPath, "/")
	return root, nil
}

func (c *httpClient) Close() error {
	c.close(net.ErrClosed)
	if c.owned {
		c.client.CloseIdleConnections()
	}
	return nil
}

// An exchange is one HTTP request.
type exchange struct {
	method, path string
	header       http.Header
	body         net.Buffers // sent back to back, so that tensors need no joining
}

// do sends x, and lets read take the answer if its status is 200.
func (c *httpClient) do(ctx context.Context, o *callOptions, x exchange, read func(*http.Response) error) error {
	ctx, done, err := c.begin(ctx, o)
	if err != nil {
		return err
	}
	defer done()
	// Not WroteHeaders: that can fire after a cancelled Do has returned.
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	req, body := c.newRequest(o, x)
	defer body.revoke()
	resp, err := c.client.Do(req.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err != nil {
		_, traced := cmp.Or(c.client.Transport, http.DefaultTransport).(*http.Transport)
		sent := connected.Load() || !traced && !isDialError(err)
		if ctx.Err() != nil {
			err = contextError(ctx)
		}
		return unanswered(sent, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return httpError(resp)
	}
	switch err := read(resp); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return mayHaveRun(contextError(ctx))
	default:
		return badReply(err)
	}
}

func (c *httpClient) newRequest(o *callOptions, x exchange) (*http.Request, *requestBody) {
	target := c.url(x.path, o.query)
	// Without an Accept-Encoding, net/http asks for gzip and Triton obliges.
	header := http.Header{"Accept-Encoding": {"identity"}}
	req := &http.Request{Method: x.method, URL: target, Header: header, Host: o.header.Get("Host")}
	body := &requestBody{parts: x.body}
	if req.ContentLength = body.size(); req.ContentLength > 0 {
		header["Content-Type"] = []string{"application/json"}
		req.Body = body.open()
		req.GetBody = func() (io.ReadCloser, error) { return body.open(), nil }
	}
	maps.Copy(header, o.header)
	maps.Copy(header, x.header)
	return req, body
}

// url escapes only what a request line cannot hold, because Triton decodes no escapes.
func (c *httpClient) url(path string, query url.Values) *url.URL {
	raw := []byte(c.root.EscapedPath())
	for _, b := range []byte(path) {
		if b <= ' ' || b == 0x7f || b == '%' || b == '?' || b == '#' {
			raw = fmt.Appendf(raw, "%%%02X", b)
		} else {
			raw = append(raw, b)
		}
	}
	target := c.root
	target.Path, target.RawPath = target.Path+path, string(raw)
	if target.EscapedPath() != target.RawPath { // net/url would escape more, such as all that is not ASCII
		target.Opaque = target.RawPath
	}
	if len(query) > 0 {
		all := target.Query()
		maps.Copy(all, query)
		target.RawQuery = all.Encode()
	}
	return &target
}

// httpError reads a refusal. One from a proxy on the way need not be JSON.
func httpError(resp *http.Response) *Error {
	var body []byte
	if r, err := decompress(resp); err == nil {
		body, _ = io.ReadAll(io.LimitReader(r, 1<<20)) // a part of the text is better than none
	}
	var reply struct{ Error string }
	if json.Unmarshal(body, &reply) != nil || reply.Error == "" {
		reply.Error = cmp.Or(string(bytes.TrimSpace(body)), http.StatusText(resp.StatusCode))
	}
	e := &Error{HTTPStatus: resp.StatusCode, Message: reply.Error}
	if e.HTTPStatus == http.StatusBadGateway || e.HTTPStatus == http.StatusGatewayTimeout { // never Triton's own
		e.Err = fmt.Errorf("%w: HTTP %d: %s", ErrMayHaveRun, e.HTTPStatus, e.Message)
	}
	return e
}

// get decodes the JSON at path into out.
func (c *httpClient) get(ctx context.Context, o *callOptions, path string, out any) error {
	return c.do(ctx, o, exchange{method: http.MethodGet, path: path}, c.into(out)) //nolint:bodyclose // do closes it
}

// post sends in as JSON and decodes the answer into out. Either may be nil.
func (c *httpClient) post(ctx context.Context, o *callOptions, path string, in, out any) error {
	x := exchange{method: http.MethodPost, path: path}
	if in != nil {
		data, err := json.Marshal(in)
		if err != nil {
			return notSent(badInput("%v", err))
		}
		x.body = net.Buffers{data}
	}
	return c.do(ctx, o, x, c.into(out)) //nolint:bodyclose // do closes it
}

func (c *httpClient) into(out any) func(*http.Response) error {
	return func(resp *http.Response) error {
		body, err := readBody(resp, c.maxMessage)
		if err != nil || out == nil {
			return err
		}
		return json.Unmarshal(body, out)
	}
}
