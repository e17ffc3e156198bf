package auth

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/berth-gateway/berth/proxy/internal/refusal"
)

const addAdminKey = "add a key with role: admin to auth.keys"

// Source is what a call shows of where it comes from.
type Source struct {
	Addr   string      // the peer's IP address and port
	Host   string      // HTTP's Host; "" over gRPC, which browsers cannot speak
	Header http.Header // the call's headers or metadata
}

// Control admits a caller to the calls that change what runs. They need an
// admin key, or, while there are no keys at all, a caller on this host. A page
// of another site is never admitted.
func (g *Guard) Control(from Source) error {
	if from.crossSite() {
		return refusal.New(refusal.Forbidden, "a page of another site may not control Berth; open Berth's own address, or call it from outside a browser")
	}
	ring, authorization := g.ring.Load(), from.Header.Get("Authorization")
	switch k := ring.find(authorization); {
	case len(ring.keys) == 0:
		return from.local()
	case k != nil && k.admin:
		return nil
	case !ring.hasAdmin:
		return refusal.New(refusal.Forbidden, "this call needs an admin key, and there is none; "+addAdminKey)
	case k != nil:
		return refusal.New(refusal.Forbidden, "key '%s' has role infer; this call needs an admin key", k.name)
	}
	return unknownKey(authorization, "an admin key")
}

func (s Source) crossSite() bool {
	switch s.Header.Get("Sec-Fetch-Site") {
	case "same-origin": // even where a proxy in between has changed Host
		return false
	case "", "none":
		origin := s.Header.Get("Origin")
		u, err := url.Parse(origin)
		return origin != "" && (err != nil || u.Host == "" || !strings.EqualFold(u.Host, s.Host))
	}
	return true
}

func (s Source) local() error {
	peer, err := netip.ParseAddrPort(s.Addr)
	if err != nil || !peer.Addr().Unmap().IsLoopback() || s.forwarded() {
		return refusal.New(refusal.Forbidden, "without keys, Berth takes control calls only from its own host; "+addAdminKey)
	}
	// Another site's page can reach loopback, as its own origin, by pointing its name there.
	host := strings.ToLower((&url.URL{Host: s.Host}).Hostname())
	if _, err := netip.ParseAddr(host); err != nil && host != "" && host != "localhost" {
		return refusal.New(refusal.Forbidden, "without keys, control calls must name the host as localhost or an IP address, not %q; use one, or "+addAdminKey, host)
	}
	return nil
}

// forwarded reports whether the peer is a proxy, which makes every caller look local.
func (s Source) forwarded() bool {
	return s.Header.Get("Forwarded") != "" || s.Header.Get("X-Forwarded-For") != "" || s.Header.Get("X-Real-Ip") != ""
}
