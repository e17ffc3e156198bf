// Package httpapi serves Triton's HTTP protocol, the admin API and the metrics.
package httpapi

import (
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"

	"github.com/berth-gateway/berth/proxy/internal/auth"
	"github.com/berth-gateway/berth/proxy/internal/dashboard"
	"github.com/berth-gateway/berth/proxy/internal/gateway"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
)

type server struct {
	*gateway.Gateway
	engine *gin.Engine
}

// New returns a server for every route, with scrape as /metrics. It sets no
// write timeout, since a reply may take any time: the listener bounds stalls.
func New(g *gateway.Gateway, version string, scrape http.Handler) *http.Server {
	gin.SetMode(gin.ReleaseMode)
	s := &server{Gateway: g, engine: gin.New()}
	s.engine.RedirectTrailingSlash, s.engine.HandleMethodNotAllowed = false, true
	if g.Observer.On() {
		s.engine.Use(s.record)
	}
	s.engine.NoRoute(handle(func(*gin.Context) error { return errNoRoute }))
	s.engine.NoMethod(handle(func(*gin.Context) error { return refusal.New(refusal.WrongMethod, "Method Not Allowed") }))

	s.engine.POST("/agent/v1/join", answer(s.join))
	s.tritonRoutes(s.engine.Group("/v2"))
	s.adminRoutes(s.engine.Group("/admin/v1", handle(s.control)), version)
	for _, path := range []string{"/ui", "/ui/*file"} {
		s.engine.Match([]string{http.MethodGet, http.MethodHead}, path, gin.WrapF(dashboard.Serve))
	}
	s.engine.GET("/metrics", s.open(func(c *gin.Context, caller auth.Caller) error {
		if caller.Limited() {
			return refusal.New(refusal.Forbidden, "key '%s' is limited to some models, and the metrics name all; use another, or set listen.metrics", caller.Name())
		}
		scrape.ServeHTTP(c.Writer, c.Request)
		return nil
	}))
	return NewPlain(g, s)
}

// NewPlain returns a server for any handler, with Berth's limits.
func NewPlain(g *gateway.Gateway, handler http.Handler) *http.Server {
	errorLog, _ := zap.NewStdLogAt(g.Log, zap.WarnLevel) // fails only for an unknown level
	return &http.Server{
		Handler:           handler,
		MaxHeaderBytes:    int(g.Limits.Header),
		ReadHeaderTimeout: g.Limits.HeaderTimeout,
		IdleTimeout:       g.Limits.IdleTimeout,
		ErrorLog:          errorLog,
	}
}

var errNoRoute = refusal.New(refusal.NotFound, "Not Found")

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Triton decodes no escapes in a path, so routes match it as it came.
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") {
		r.URL.Path = path
	} else {
		r.URL.Path = r.URL.EscapedPath()
	}
	if r.ContentLength != 0 { // net/http clears the deadline at the body's end
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(s.Limits.ReadTimeout))
	}
	s.engine.ServeHTTP(w, r)
}

// handle turns a handler's error into the reply, and skips the handlers after it.
func handle(h func(*gin.Context) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		if err := h(c); err != nil {
			c.Abort()
			_ = c.Error(err) // for the access log
			fail(c, err)
		}
	}
}

// open is handle for a call that whoever may infer may make.
func (s *server) open(h func(*gin.Context, auth.Caller) error) gin.HandlerFunc {
	return handle(func(c *gin.Context) error {
		caller, err := s.identify(c.Request)
		if err != nil {
			return err
		}
		return gateway.Redact(caller, h(c, caller))
	})
}

// identify admits a caller to inference, and takes the key out of the request.
func (s *server) identify(r *http.Request) (auth.Caller, error) {
	if !s.Guard.HasKeys() {
		return auth.Caller{}, nil
	}
	defer r.Header.Del("Authorization")
	return s.Guard.Identify(r.Header.Get("Authorization"))
}

// control admits a caller to the calls that change what runs, and takes the key out of the request.
func (s *server) control(c *gin.Context) error {
	r := c.Request
	if s.Guard.HasKeys() {
		defer r.Header.Del("Authorization")
	}
	return s.Guard.Control(sourceOf(r))
}

func sourceOf(r *http.Request) auth.Source {
	return auth.Source{Addr: r.RemoteAddr, Host: r.Host, Header: r.Header}
}
