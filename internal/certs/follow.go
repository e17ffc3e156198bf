package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/berth-gateway/berth/internal/textfile"
)

// followed is a value parsed from files, and parsed again when they change.
type followed[T any] struct {
	paths []string
	parse func(texts [][]byte) (T, error)

	mu    sync.Mutex
	texts [][]byte
	value T
}

func follow[T any](parse func([][]byte) (T, error), paths ...string) (*followed[T], error) {
	if slices.ContainsFunc(paths, func(p string) bool { return strings.Contains(p, "-----BEGIN") }) {
		return nil, errors.New("give the path of a PEM file, not its text")
	}
	f := &followed[T]{paths: paths, parse: parse}
	return f, f.refresh()
}

// get keeps to the last good value while the files are missing or half replaced.
func (f *followed[T]) get() T {
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.refresh()
	return f.value
}

// refresh compares contents: that costs little beside a handshake, and times can lie.
func (f *followed[T]) refresh() error {
	texts := make([][]byte, len(f.paths))
	for i, path := range f.paths {
		var err error
		if texts[i], err = textfile.Read(path); err != nil {
			return fmt.Errorf("%w; name a PEM file that Berth can read", err)
		}
	}
	if slices.EqualFunc(texts, f.texts, bytes.Equal) {
		return nil
	}
	value, err := f.parse(texts)
	if err != nil {
		return fmt.Errorf("%s: %w", strings.Join(f.paths, " and "), err)
	}
	f.texts, f.value = texts, value
	return nil
}

func parsePair(texts [][]byte) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(texts[0], texts[1])
	if err != nil {
		return nil, fmt.Errorf("%w; they must be a PEM certificate and its unencrypted key", err)
	}
	return &pair, nil
}

func parsePool(texts [][]byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(texts[0]) {
		return nil, errors.New("holds no certificate; it must be PEM, with a BEGIN CERTIFICATE line")
	}
	return pool, nil
}
