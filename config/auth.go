package config

import (
	"fmt"
	"strings"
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
	RoleAgent = "agent" // lets a host join, and do nothing else
)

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
