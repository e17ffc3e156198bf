package auth

import "testing"

func TestWithoutKeysOnlyLoopbackMayControl(t *testing.T) {
	for addr, want := range map[string]bool{
		"127.0.0.1:5": true, "[::1]:5": true, "[::ffff:127.0.0.1]:5": true, "192.0.2.1:5": false, "[2001:db8::1]:5": false, "": false,
	} {
		if err := New(nil).Control(Source{Addr: addr, Host: "localhost:8000"}); (err == nil) != want {
			t.Errorf("%q got %v", addr, err)
		}
	}
}
