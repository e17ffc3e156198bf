package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnAgentsGatewaysComeFromFlagsOrVariables(t *testing.T) {
	t.Setenv("BERTH_JOIN", "a, b:9000")
	t.Setenv("BERTH_KEY", "variable")
	file := filepath.Join(t.TempDir(), "agent.key")
	if err := os.WriteFile(file, []byte("\ufefffile\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		args []string
		want string
	}{
		{nil, "[{http://a:8000 variable <nil>} {http://b:9000 variable <nil>}]"},
		{[]string{"--join", "c", "--key", "flag"}, "[{http://c:8000 flag <nil>}]"},
		{[]string{"--join", "c", "--key-file", file}, "[{http://c:8000 file <nil>}]"},
		{[]string{"--join", "grpc://c"}, "takes a gateway's HTTP port"},
		{[]string{"--tls-ca", file}, "begins with https://"},
	} {
		cmd := agentCommand()
		if err := cmd.ParseFlags(tc.args); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(gatewaysToJoin(cmd)); !strings.Contains(got, tc.want) {
			t.Errorf("%q: got %s, want %s", tc.args, got, tc.want)
		}
	}
}
