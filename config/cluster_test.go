package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestEtcdURLs(t *testing.T) {
	t.Chdir(t.TempDir())
	for url, want := range map[string]string{
		"etcd://a":                      "[a:2379] /berth/ false",
		"etcd://a:1, b:2,[::1]/ml/one/": "[a:1 b:2 [::1]:2379] /ml/one/ false",
		"etcds://a:1,etcds://b:2/":      "[a:1 b:2] /berth/ true",
		"etcd://":                       "is missing",
		"etcd://me:hunter2@a":           "etcd.password_file",
		"http://a:2379":                 "etcd://HOST:2379",
	} {
		c := Default()
		c.State = url
		l := &loader{}
		l.check(&c)
		got := fmt.Sprintf("%v %s %v", c.Etcd.Endpoints, c.Etcd.Prefix, c.Etcd.TLS != nil)
		if len(l.errs) > 0 {
			got = fmt.Sprint(l.errs)
		} else if len(c.Repository) > 0 {
			t.Errorf("%s: the repository is %v, which does not exist", url, c.Repository)
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}
