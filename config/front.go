package config

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/berth-gateway/berth/internal/textfile"
)

// Auth says who may call.
type Auth struct {
	Keys []Key
}

// Key is one bearer key. After Load, Key is set even if it came from KeyFile.
type Key struct {
	Name    string
	Key     string
	KeyFile string   `as:"path"`
	Role    string   // RoleAdmin, RoleInfer or RoleAgent
	Models  []string `as:"names"` // what an infer key may call; empty is all
	Rate    float64  // requests a second; 0 is unlimited
	Burst   int      // after Load, at least 1 if there is a Rate
}

// String keeps the secret out of anything that prints a Key.
func (k Key) String() string { return k.Name }

// The roles of a key.
const (
	RoleAdmin = "admin"
	RoleInfer = "infer"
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

// Alias is a name that stands for Model, or for the models of Split.
type Alias struct {
	Name   string
	Model  string
	Split  []Target
	Shadow *Shadow
}

// Target is one model of a split. Weights count relative to their sum.
type Target struct {
	Model  string
	Weight float64
}

// Shadow copies a share of an alias's requests to a model whose answers are dropped.
type Shadow struct {
	Model string
	Share float64 `as:"share"` // above 0, and at most 1, which is the default
}

// Limits bound what clients can make Berth hold.
type Limits struct {
	Body         int64 // one request as sent
	Decompressed int64 // one request once decompressed
	Header       int64 // one request's headers
	Buffered     int64 // all request bodies that are held at once
	Queue        int   // one model's requests, running or waiting

	HeaderTimeout time.Duration // to send a request's headers
	ReadTimeout   time.Duration // a stall while sending a body
	WriteTimeout  time.Duration // a stall while taking a reply
	IdleTimeout   time.Duration // between a connection's requests
}

func defaultLimits() Limits {
	return Limits{
		Body: 2 << 30, Decompressed: 2 << 30, Header: 1 << 20, Buffered: 8 << 30, Queue: 4096,
		HeaderTimeout: 30 * time.Second, ReadTimeout: time.Minute, WriteTimeout: time.Minute, IdleTimeout: 10 * time.Minute,
	}
}

func (l *loader) checkFront(c *Config) {
	l.checkKeys(c.Auth.Keys)
	l.checkAliases(c.Aliases)
	l.positive("limits", c.Limits)
}

func (l *loader) checkKeys(keys []Key) {
	names, secrets := map[string]string{}, map[string]string{}
	for i := range keys {
		k, at := &keys[i], item("auth.keys", i)
		if k.Name == "" {
			k.Name = fmt.Sprintf("key-%d", i+1)
		}
		l.unique(names, at, "name", k.Name)
		l.readSecret(at, k)
		if first, ok := secrets[k.Key]; ok && k.Key != "" {
			l.fail(at, "has the same key as %s; give each its own", first)
		}
		secrets[k.Key] = at
		l.oneOf(at+".role", &k.Role, RoleAdmin, RoleInfer, RoleAgent)
		switch {
		case k.Role == RoleAdmin && len(k.Models) > 0:
			l.fail(at+".models", "an admin key can load and call any model; remove models, or set role: infer")
		case k.Rate == 0 && k.Burst > 0:
			l.fail(at+".burst", "means nothing without a rate; add rate, in requests a second")
		case k.Rate > 0 && k.Burst == 0:
			k.Burst = int(min(max(k.Rate, 1), 1e9))
		}
	}
}

func (l *loader) readSecret(at string, k *Key) {
	if (k.Key == "") == (k.KeyFile == "") {
		l.fail(at, "needs either key or key_file, and not both")
		return
	}
	if k.KeyFile != "" {
		text, err := textfile.Read(k.KeyFile)
		if err != nil {
			// The path stays out, since it may be a key that was put in the wrong field.
			l.fail(at+".key_file", "%v; name a file that holds the key", withoutPath(err))
			return
		}
		k.Key = string(text)
	}
	k.Key = strings.TrimSpace(k.Key)
	if k.Key == "" || strings.ContainsFunc(k.Key, func(r rune) bool { return r < ' ' || r >= unicode.MaxASCII }) {
		l.fail(at, "the key must be one line of ASCII, to fit in a header; make one with `openssl rand -hex 32`")
	}
}

func (l *loader) checkAliases(aliases []Alias) {
	names := map[string]string{}
	for i, a := range aliases {
		l.unique(names, item("aliases", i), "name", a.Name)
	}
	target := func(at, model string) {
		if model == "" {
			l.fail(at, "is missing; name a model")
		} else if _, ok := names[model]; ok {
			l.fail(at, "%q is an alias; name a model", model)
		}
	}
	for i, a := range aliases {
		at := item("aliases", i)
		switch {
		case (a.Model == "") == (len(a.Split) == 0):
			l.fail(at, "needs either model or split, and not both")
		case a.Model != "":
			target(at+".model", a.Model)
		case !slices.ContainsFunc(a.Split, func(t Target) bool { return t.Weight > 0 }):
			l.fail(at+".split", "needs a weight above zero, such as {model: M, weight: 90}")
		}
		for j, t := range a.Split {
			target(item(at+".split", j)+".model", t.Model)
			if !l.given(item(at+".split", j) + ".weight") {
				l.fail(item(at+".split", j), "has no weight; add one, such as weight: 10")
			}
		}
		if a.Shadow != nil {
			target(at+".shadow.model", a.Shadow.Model)
			if !l.given(at + ".shadow.share") {
				a.Shadow.Share = 1
			}
		}
	}
}
