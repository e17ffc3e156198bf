//go:build linux

package client_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth-gateway/berth/test/rig"
	tc "github.com/berth-gateway/berth/tritonclient"
)

// selfSigned returns a certificate that serves as server, client and root, and its PEM files.
func selfSigned(t *testing.T) (cert tls.Certificate, certFile, keyFile string) {
	key := got(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)).must(t)
	template := &x509.Certificate{
		IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	template.Subject.CommonName = "test"
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		rig.WriteFile(t, path, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
		return path
	}
	certFile = write("CERTIFICATE", got(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)).must(t))
	keyFile = write("PRIVATE KEY", got(x509.MarshalPKCS8PrivateKey(key)).must(t))
	return got(tls.LoadX509KeyPair(certFile, keyFile)).must(t), certFile, keyFile
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	cert, certFile, keyFile := selfSigned(t)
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
