// Package auth decides who may infer and who may control.
package auth

import (
	"crypto/sha256"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
)

// Guard checks callers against a set of keys. It is safe for concurrent use.
type Guard struct {
	ring atomic.Pointer[keyring]
}

// keyring holds keys by their digest, so that the time a look-up takes says nothing about them.
type keyring struct {
	keys               map[[sha256.Size]byte]*key
	agents             map[[sha256.Size]byte]*key // apart, since they admit to nothing else
	hasInfer, hasAdmin bool
}

type key struct {
	name    string
	admin   bool
	models  []string      // empty for all
	limiter *rate.Limiter // nil for no limit
}

// New returns a guard with the given keys.
func New(keys []config.Key) *Guard {
	g := new(Guard)
	g.ring.Store(new(keyring))
	g.SetKeys(keys)
	return g
}

// SetKeys replaces the keys. One whose rate is unchanged keeps what it has spent.
func (g *Guard) SetKeys(keys []config.Key) {
	old, ring := g.ring.Load(), &keyring{keys: map[[sha256.Size]byte]*key{}, agents: map[[sha256.Size]byte]*key{}}
	for _, c := range keys {
		digest := sha256.Sum256([]byte(c.Key))
		k := &key{name: c.Name, admin: c.Role == config.RoleAdmin, models: c.Models}
		if c.Role == config.RoleAgent {
			ring.agents[digest] = k
			continue
		}
		if c.Rate > 0 {
			k.limiter = limiterFor(c, old.keys[digest])
		}
		ring.keys[digest] = k
		ring.hasAdmin = ring.hasAdmin || k.admin
		ring.hasInfer = ring.hasInfer || !k.admin
	}
	g.ring.Store(ring)
}

func limiterFor(c config.Key, old *key) *rate.Limiter {
	limit, burst := rate.Limit(c.Rate), max(c.Burst, 1)
	if old != nil && old.limiter != nil && old.limiter.Limit() == limit && old.limiter.Burst() == burst {
		return old.limiter
	}
	return rate.NewLimiter(limit, burst)
}

// find returns the key in an Authorization header, or nil.
func (r *keyring) find(authorization string) *key { return findIn(r.keys, authorization) }

func findIn(keys map[[sha256.Size]byte]*key, authorization string) *key {
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil
	}
	return keys[sha256.Sum256([]byte(strings.TrimSpace(token)))]
}

func unknownKey(authorization, needed string) error {
	if authorization == "" {
		return refusal.New(refusal.Unauthenticated, "this call needs %s; send it as `Authorization: Bearer KEY`", needed)
	}
	return refusal.New(refusal.Unauthenticated, "the key is not one of auth.keys; send %s as `Authorization: Bearer KEY`", needed)
}

// HasKeys reports whether any key is set. If so, Authorization is Berth's and goes no further.
func (g *Guard) HasKeys() bool {
	ring := g.ring.Load()
	return len(ring.keys)+len(ring.agents) > 0
}

// Identify admits a caller to inference and to reading. Both are open until an infer key exists.
func (g *Guard) Identify(authorization string) (Caller, error) {
	ring := g.ring.Load()
	k := ring.find(authorization)
	if k == nil && ring.hasInfer {
		return Caller{}, unknownKey(authorization, "a key")
	}
	return Caller{k}, nil
}

// Caller is someone whom Identify admitted.
type Caller struct {
	key *key // nil while inference is open
}

// Name returns the name of the caller's key, or "" if there is none.
func (c Caller) Name() string {
	if c.key == nil {
		return ""
	}
	return c.key.name
}

// Limited reports whether the caller may use only some models.
func (c Caller) Limited() bool { return c.key != nil && len(c.key.models) > 0 }

// Sees reports whether the caller may use a model or alias.
func (c Caller) Sees(name string) bool { return !c.Limited() || slices.Contains(c.key.models, name) }

// Use returns an error unless the caller may use a model or alias.
func (c Caller) Use(name string) error {
	if c.Sees(name) {
		return nil
	}
	return refusal.New(refusal.Forbidden, "key '%s' may not use model '%s'; add it to the key's models", c.key.name, name)
}

// Infer is Use, and also counts one request against the caller's rate.
func (c Caller) Infer(name string) error {
	if err := c.Use(name); err != nil {
		return err
	}
	if c.key == nil || c.key.limiter == nil || c.key.limiter.Allow() {
		return nil
	}
	limit := float64(c.key.limiter.Limit())
	err := refusal.New(refusal.TooMany, "key '%s' is over its rate of %g requests a second; slow down, or raise the key's rate", c.key.name, limit)
	err.Wait = time.Duration((1 - c.key.limiter.Tokens()) / limit * float64(time.Second))
	return err
}
