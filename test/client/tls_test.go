//go:build linux

package client_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
	tc "github.com/berth-gateway/berth/tritonclient"
)

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	certFile, keyFile := rig.SelfSigned(t)
	cert := got(tls.LoadX509KeyPair(certFile, keyFile)).must(t)
	certs, roots := []tls.Certificate{cert}, x509.NewCertPool()
	roots.AddCert(cert.Leaf)
	triton := rig.StartTriton(t, rig.TritonOptions{Repository: t.TempDir(), Args: []string{
		"--grpc-use-ssl-mutual=true", "--grpc-server-cert=" + certFile, "--grpc-server-key=" + keyFile, "--grpc-root-cert=" + certFile,
	}})
	// Triton's HTTP port has no TLS, so a proxy stands before it.
	front := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(got(url.Parse(triton.URL)).must(t)))
	front.TLS = &tls.Config{Certificates: certs, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert}
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.StartTLS()
	defer front.Close()

	for _, grpc := range []bool{false, true} {
		live := func(config *tls.Config) outcome[bool] {
			return got(connect(t, grpc, front.Listener.Addr().String(), triton.GRPC, tc.WithTLS(config)).IsServerLive(t.Context()))
		}
		live(&tls.Config{RootCAs: roots, Certificates: certs}).equals(t, true)
		fails(t, live(&tls.Config{Certificates: certs}).err, tc.ErrNotSent, "unknown authority")
		// In TLS 1.3 the client's handshake is over before the server refuses it.
		if err := live(&tls.Config{RootCAs: roots}).err; !errors.Is(err, tc.ErrNotSent) && !errors.Is(err, tc.ErrMayHaveRun) {
			t.Errorf("without a certificate: %v", err)
		}
	}
}
