package config

import (
	"cmp"
	"crypto/tls"

	"github.com/berth-gateway/berth/internal/certs"
)

// ListenTLS names the files with which Berth serves TLS.
type ListenTLS struct {
	Cert     string `as:"path"`
	Key      string `as:"path"`
	ClientCA string `as:"path"` // if set, clients need a certificate signed by it
}

// ServerTLS names the files with which Berth calls an attached server.
type ServerTLS struct {
	CA         string `as:"path"` // "" trusts the system's roots
	Cert       string `as:"path"`
	Key        string `as:"path"`
	ServerName string // "" is the server's host
}

func (l *loader) clientTLS(at string, files ServerTLS, host string) *tls.Config {
	if (files.Cert == "") != (files.Key == "") {
		l.fail(at, "a client certificate needs both cert and key")
		return nil
	}
	c, err := certs.Client(files.CA, files.Cert, files.Key, cmp.Or(files.ServerName, host))
	if err != nil {
		l.fail(at, "%v", err)
	}
	return c
}
