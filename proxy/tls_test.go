package proxy_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/berth-gateway/berth/internal/certs"
)

// identity is a self-signed certificate for 127.0.0.1, which is thus its own authority.
type identity struct{ cert, key string }

func newIdentity(t *testing.T) identity {
	dir := t.TempDir()
	id := identity{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")}
	id.renew(t)
	return id
}

func (id identity) renew(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, errors.Join(err,
		os.WriteFile(id.cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(id.key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)))
}

func (id identity) serving(t *testing.T, clients identity) *tls.Config {
	config, err := certs.Server(id.cert, id.key, clients.cert)
	must(t, err)
	return config
}

func (id identity) calling(t *testing.T, server identity, name string) *tls.Config {
	config, err := certs.Client(server.cert, id.cert, id.key, name)
	must(t, err)
	return config
}

func TestMutualTLSOnBothSidesFollowsItsFiles(t *testing.T) {
	user, berth, triton := newIdentity(t), newIdentity(t), newIdentity(t)
	f := start(t, &fakeTriton{tls: triton.serving(t, berth)}, func(s *setup) {
		s.Listen.TLS, s.upstreamTLS = berth.serving(t, user), berth.calling(t, triton, "127.0.0.1")
	})
	check := func(who string, config *tls.Config, want bool) {
		t.Helper()
		web := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		resp, webErr := web.Post("https://"+f.http+inferPath, "", strings.NewReader("{}"))
		if webErr == nil {
			resp.Body.Close()
		}
		_, rpcErr := f.client(grpc.WithTransportCredentials(credentials.NewTLS(config))).ModelInfer(t.Context(), sized("m", 1))
		if (webErr == nil && resp.StatusCode == http.StatusOK) != want || (rpcErr == nil) != want {
			t.Errorf("%s got %v and %v", who, webErr, rpcErr)
		}
	}
	check("the user", user.calling(t, berth, "127.0.0.1"), true)
	check("a stranger", newIdentity(t).calling(t, berth, "127.0.0.1"), false)
	check("a client with no certificate", identity{}.calling(t, berth, "127.0.0.1"), false)
	check("a client that wants another host", user.calling(t, berth, "other.example"), false)

	old, err := tls.LoadX509KeyPair(user.cert, user.key)
	must(t, err)
	user.renew(t)
	berth.renew(t)
	check("the user, once renewed", user.calling(t, berth, "127.0.0.1"), true)
	stale := identity{}.calling(t, berth, "127.0.0.1")
	stale.Certificates = []tls.Certificate{old}
	check("the user's old certificate", stale, false)

	must(t, os.WriteFile(berth.key, []byte("half written"), 0o600))
	check("the user, while a file is broken", user.calling(t, berth, "127.0.0.1"), true)
}
