//go:build linux

package bench

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-gateway/berth/test/rig"
)

var binary = flag.String("berth", "", "the berth to measure, if not one built from this tree")

// peer is a running proxy.
type peer struct {
	name, http, grpc string
	pid              int
}

// Each peer has one thread, no access log, connections kept alive on both sides, and its default buffers.
const nginxConfig = `
daemon off; master_process off; pid %[1]s/pid; error_log stderr;
events {}
http {
  access_log off; client_max_body_size 0; keepalive_requests 1000000000;
  client_body_temp_path %[1]s; proxy_temp_path %[1]s; fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
  upstream web { server %[2]s; keepalive 64; keepalive_requests 1000000000; }
  upstream rpc { server %[3]s; keepalive 64; keepalive_requests 1000000000; }
  server { listen %[4]s; location / { proxy_pass http://web; proxy_http_version 1.1; proxy_set_header Connection ""; } }
  server { listen %[5]s http2; location / { grpc_pass grpc://rpc; } }
}`

// By default nginx passes large bodies through temporary files. With these buffers they stay in memory.
var tunedConfig = strings.Replace(nginxConfig, "http {", "http { client_body_buffer_size 1m; proxy_buffers 8 128k; proxy_max_temp_file_size 0;", 1)

const haproxyConfig = `
global
  nbthread 1
  maxconn 256
defaults
  mode http
  http-reuse always
  timeout connect 10s
  timeout client 10m
  timeout server 10m
listen web
  bind %[4]s
  server null %[2]s
listen rpc
  bind %[5]s proto h2
  server null %[3]s proto h2
`

// startPeers starts nginx, which comes first, and its rivals on a core of their own.
// The benchmark's own process moves to the other cores.
func startPeers(b *testing.B, null *backend) []peer {
	var all unix.CPUSet
	rig.Check(b, unix.SchedGetaffinity(0, &all))
	if all.Count() < 2 {
		b.Skip("the proxy needs a core to itself")
	}
	berth := rig.StartBerth(b, rig.BerthOptions{
		Repository: null.repository, Binary: *binary, Env: []string{"GOMAXPROCS=1"}, // as Go sets it on one core
		Config: fmt.Sprintf("servers: [{name: backend, http: %q, grpc: %q, memory: 1GiB}]", null.http, null.grpc),
	})
	berth.Load("null", "")
	peers := []peer{
		startPeer(b, null, "nginx", nginxConfig, "nginx", "-e", "stderr", "-c"),
		startPeer(b, null, "tuned", tunedConfig, "nginx", "-e", "stderr", "-c"),
		startPeer(b, null, "haproxy", haproxyConfig, "haproxy", "-db", "-f"),
		{"berth", berth.HTTP, berth.GRPC, berth.PID()},
	}

	own, rest := unix.CPUSet{}, all
	for cpu := 0; own.Count() == 0; cpu++ {
		if all.IsSet(cpu) {
			own.Set(cpu)
			rest.Clear(cpu)
		}
	}
	for _, p := range peers {
		pin(b, p.pid, &own)
	}
	pin(b, os.Getpid(), &rest)
	before := runtime.GOMAXPROCS(rest.Count())
	b.Cleanup(func() { pin(b, os.Getpid(), &all); runtime.GOMAXPROCS(before) })
	return peers
}

func startPeer(b *testing.B, null *backend, name, config string, args ...string) peer {
	dir, p := b.TempDir(), peer{name: name, http: rig.Addr(b), grpc: rig.Addr(b)}
	file := filepath.Join(dir, "config")
	rig.WriteFile(b, file, fmt.Sprintf(config, dir, null.http, null.grpc, p.http, p.grpc))
	cmd := exec.Command(args[0], append(args[1:], file)...)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		b.Fatalf("%v; install it, or run `make bench`, which fetches Debian's", err)
	}
	b.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	rig.Eventually(b, name, func() bool {
		conn, err := net.Dial("tcp", p.grpc)
		return err == nil && conn.Close() == nil
	})
	p.pid = cmd.Process.Pid
	return p
}

func threads(b *testing.B, pid int) []string {
	tasks, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	rig.Check(b, err)
	return tasks
}

func pin(b *testing.B, pid int, cpus *unix.CPUSet) {
	for _, task := range threads(b, pid) {
		id, _ := strconv.Atoi(filepath.Base(task))
		_ = unix.SchedSetaffinity(id, cpus) // the thread may have ended
	}
}

// cpuTime returns how long a process has run, in user and kernel mode together.
func cpuTime(b *testing.B, pid int) (total time.Duration) {
	for _, task := range threads(b, pid) {
		ns, err := strconv.ParseInt(strings.Fields(rig.ReadFile(b, task, "schedstat"))[0], 10, 64)
		rig.Check(b, err)
		total += time.Duration(ns)
	}
	return total
}
