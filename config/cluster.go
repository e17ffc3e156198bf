package config

import (
	"cmp"
	"crypto/tls"
	"net"
	"os"
	"strings"

	"github.com/berth-gateway/berth/internal/certs"
	"github.com/berth-gateway/berth/internal/textfile"
)

// RoleAgent is the role of a key that lets a host join, and do nothing else.
const RoleAgent = "agent"

// Cluster holds what only several machines need.
type Cluster struct {
	Dedicated bool      // this gateway starts no Triton of its own
	Listen    string    // for other gateways; "" is a free port, on the interface that reaches etcd
	Advertise string    // the host by which others reach this one, if not Listen's
	DNS       []Service `key:"dns"`
}

// Service is a DNS name, each of whose addresses has an attached Triton.
type Service struct {
	Name        string
	HTTPPort    int `key:"http_port"`
	GRPCPort    int `key:"grpc_port"`
	MetricsPort int
	Memory      int64       // 0 reads the GPU's from Triton's metrics
	TLSFiles    *ServerTLS  `key:"tls"`
	TLS         *tls.Config `key:"-"`
}

// Etcd says how to be let into the etcd that State names. After Load, Password is set even if it came from PasswordFile.
type Etcd struct {
	User         string
	Password     string
	PasswordFile string    `as:"path"`
	TLSFiles     ServerTLS `key:"tls"`

	// These follow from State.
	Endpoints []string    `key:"-"` // empty if State is a folder
	Prefix    string      `key:"-"` // of every key; it begins and ends with a slash
	TLS       *tls.Config `key:"-"`
}

// Clustered reports whether the state is in etcd, and so may be shared with other gateways.
func (c Config) Clustered() bool { return len(c.Etcd.Endpoints) > 0 }

func (l *loader) checkCluster(c *Config) {
	if isURL(c.State) {
		l.checkEtcdURL(c.State, &c.Etcd)
	}
	if c.Cluster.Listen != "" {
		l.address("cluster.listen", &c.Cluster.Listen, "0")
	}
	if c.Cluster.Dedicated && c.CPU != (CPU{}) {
		l.fail("cluster.dedicated", "a dedicated gateway starts no Triton, but CPU devices are asked for; give those to `berth agent`")
	}
	names := map[string]string{}
	for i := range c.Cluster.DNS {
		s, at := &c.Cluster.DNS[i], item("cluster.dns", i)
		l.unique(names, at, "name", s.Name)
		if strings.ContainsAny(s.Name, ":/ ") {
			l.fail(at+".name", "%q is not a host name; give the name alone, and its ports as http_port and grpc_port", s.Name)
		}
		s.HTTPPort, s.GRPCPort, s.MetricsPort = cmp.Or(s.HTTPPort, 8000), cmp.Or(s.GRPCPort, 8001), cmp.Or(s.MetricsPort, 8002)
		if max(s.HTTPPort, s.GRPCPort, s.MetricsPort) > 65535 {
			l.fail(at, "has a port above 65535")
		}
		if s.TLSFiles != nil {
			s.TLS = l.clientTLS(at+".tls", *s.TLSFiles, s.Name)
		}
	}
}

// needsRepository reports whether ./models is the repository where none is named. A gateway
// whose Tritons may all be elsewhere can learn the models from them.
func needsRepository(c *Config) bool {
	if len(c.Servers) > 0 || len(c.Cluster.DNS) > 0 {
		return false
	}
	_, err := os.Stat("models")
	return err == nil || !c.Cluster.Dedicated && !c.Clustered()
}

// checkEtcdURL reads etcd://HOST:PORT,HOST:PORT/PREFIX, where each host may repeat the scheme.
func (l *loader) checkEtcdURL(url string, e *Etcd) {
	scheme, rest, _ := strings.Cut(url, "://")
	secure := strings.EqualFold(scheme, "etcds")
	if !secure && !strings.EqualFold(scheme, "etcd") {
		l.fail("state", "is neither a folder nor etcd; write it like ./state, etcd://HOST:2379 or, with TLS, etcds://HOST:2379")
		return
	}
	if strings.Contains(rest, "@") {
		l.fail("state", "takes no user or password, since it is shown in logs; set etcd.user and etcd.password_file")
		return
	}
	hosts, prefix, _ := strings.Cut(strings.ReplaceAll(rest, scheme+"://", ""), "/")
	e.Prefix = "/" + cmp.Or(strings.Trim(prefix, "/ "), "berth") + "/"
	e.Endpoints = strings.Split(hosts, ",")
	for i := range e.Endpoints {
		l.address("state", &e.Endpoints[i], "2379")
	}
	if secure || e.TLSFiles != (ServerTLS{}) {
		e.TLS = l.etcdTLS(e)
	}
	if e.PasswordFile != "" {
		text, err := textfile.Read(e.PasswordFile)
		if e.Password = strings.TrimRight(string(text), "\r\n"); err != nil {
			l.fail("etcd.password_file", "%v; name a file that holds the password", withoutPath(err))
			return
		}
	}
	if (e.User == "") != (e.Password == "") {
		l.fail("etcd", "needs both user and password, or neither")
	}
}

// etcdTLS takes a certificate for any of the members, since one config serves the calls to all.
func (l *loader) etcdTLS(e *Etcd) *tls.Config {
	var members []*tls.Config
	for _, endpoint := range e.Endpoints {
		host, _, _ := net.SplitHostPort(endpoint)
		c := l.clientTLS("etcd.tls", e.TLSFiles, host)
		if c == nil {
			return nil
		}
		members = append(members, c)
	}
	c := members[0].Clone()
	c.ServerName = e.TLSFiles.ServerName // gRPC fills in each member's host
	if c.VerifyConnection != nil {
		c.VerifyConnection = func(s tls.ConnectionState) (err error) {
			for _, member := range members {
				if err = member.VerifyConnection(s); err == nil {
					break
				}
			}
			return err
		}
	}
	return c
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
