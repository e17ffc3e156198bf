// Package adminclient calls a running Berth's admin API, for the command line.
package adminclient

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/suggest"
)

const (
	connectTimeout = 10 * time.Second
	// readTimeout bounds calls that only read. The gateway bounds the others.
	readTimeout = 30 * time.Second
)

// Gateway is where a Berth is, and how to be let in.
type Gateway struct {
	URL *url.URL
	Key string
	TLS *tls.Config // nil trusts the system's roots
}

// Client calls one gateway. It is safe for concurrent use.
type Client struct {
	gateway Gateway
	http    *http.Client
}

// New returns a client. It connects at the first call.
func New(g Gateway) *Client {
	return &Client{g, &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: g.TLS, TLSHandshakeTimeout: connectTimeout,
			DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
		},
		// Following one would turn a POST into a GET, which then seems to have worked.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Models returns every model, by name.
func (c *Client) Models(ctx context.Context) ([]api.Model, error) {
	var list struct{ Models []api.Model }
	err := c.call(ctx, "/models", nil, &list)
	return list.Models, err
}

// Devices returns every device.
func (c *Client) Devices(ctx context.Context) ([]api.Device, error) {
	var list struct{ Devices []api.Device }
	err := c.call(ctx, "/devices", nil, &list)
	return list.Devices, err
}

// Explain returns why a model is where it is.
func (c *Client) Explain(ctx context.Context, model string) (e api.Explanation, err error) {
	err = c.callModel(ctx, model, "explain", nil, &e)
	return e, err
}

// Load returns once the model is ready. It sends neither req.Config nor req.Files.
func (c *Client) Load(ctx context.Context, model string, req api.LoadRequest) (r api.LoadResult, err error) {
	body := struct {
		Device   string `json:"device,omitempty"`
		Replicas *int   `json:"replicas,omitempty"`
		Memory   *int64 `json:"memory,omitempty"`
		Pinned   *bool  `json:"pinned,omitempty"`
		Priority *int   `json:"priority,omitempty"`
		IdleTTL  string `json:"idle_ttl,omitempty"`
		DryRun   bool   `json:"dry_run,omitempty"`
	}{Device: req.Device, Replicas: req.Replicas, Memory: req.Memory, Pinned: req.Pinned, Priority: req.Priority, DryRun: req.DryRun}
	if req.IdleTTL != nil {
		body.IdleTTL = req.IdleTTL.String()
	}
	err = c.callModel(ctx, model, "load", body, &r)
	return r, err
}

// Unload turns a model off.
func (c *Client) Unload(ctx context.Context, model string, dependents bool) (m api.Model, err error) {
	err = c.callModel(ctx, model, "unload", map[string]bool{"dependents": dependents}, &m)
	return m, err
}

// Evict frees a model's memory.
func (c *Client) Evict(ctx context.Context, model string) (m api.Model, err error) {
	err = c.callModel(ctx, model, "evict", struct{}{}, &m)
	return m, err
}

// Drain returns once the device is empty, or with undo puts it back to work.
func (c *Client) Drain(ctx context.Context, device string, undo bool) (d api.Device, err error) {
	err = c.call(ctx, "/devices/"+url.PathEscape(device)+"/drain", map[string]bool{"undo": undo}, &d)
	return d, err
}

// callModel is call for one model. A name that is unknown gets the nearest known one.
func (c *Client) callModel(ctx context.Context, model, verb string, body, result any) error {
	err := c.call(ctx, "/models/"+url.PathEscape(model)+"/"+verb, body, result)
	if !hasStatus(err, http.StatusNotFound) {
		return err
	}
	models, _ := c.Models(ctx) // without the list there is no suggestion
	var names []string
	for _, m := range models {
		names = append(names, m.Name)
	}
	if nearest, near := suggest.Nearest(model, names); near && nearest != model {
		return fmt.Errorf("%w; did you mean %q?", err, nearest)
	}
	return err
}

// Join announces an agent.
func (c *Client) Join(ctx context.Context, hello json.RawMessage) (w api.Welcome, err error) {
	err = c.send(ctx, "/agent/v1/join", hello, &w)
	return w, err
}

func (c *Client) call(ctx context.Context, path string, body, result any) error {
	return c.send(ctx, "/admin/v1"+path, body, result)
}

// send posts body, or with none gets the path.
func (c *Client) send(ctx context.Context, path string, body, result any) error {
	method, text := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		text, _ = json.Marshal(body) // plain structs and maps
	} else {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, readTimeout)
		defer cancel()
	}
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.gateway.URL.String(), "/")+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.gateway.Key != "" {
		req.Header.Set("Authorization", "Bearer "+c.gateway.Key)
	}
	reply, err := c.http.Do(req)
	if err == nil {
		defer reply.Body.Close()
		text, err = io.ReadAll(reply.Body)
	}
	if err != nil {
		return c.gateway.unreachable(err)
	}
	return c.gateway.decode(reply, text, result)
}

// Close lets go of the connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }
