package launch

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/internal/launch/tether"
)

const (
	shmDir        = "/dev/shm/"
	startAttempts = 3
	probeInterval = 20 * time.Millisecond
	probeTimeout  = 2 * time.Second

	// shellSyntax is what a path must not hold: the Python backend passes it to a shell unquoted.
	shellSyntax = " \t\n\"'`$&;|<>()*?[]{}\\#"
)

// Start runs Triton and returns once it is live. ctx bounds only the start; the
// caller must Stop the process, or see it Done.
func Start(ctx context.Context, o Options) (*Process, error) {
	if err := CheckArgs(slices.Concat(o.Command.Args, o.Args)); err != nil {
		return nil, err
	}
	if o.Logger == nil {
		o.Logger = zap.NewNop()
	}
	for attempt := 1; ; attempt++ {
		p, err := startOnce(ctx, o)
		if err == nil {
			o.Logger.Debug("triton is live", zap.String("server", o.Name), zap.Int("pid", p.PID),
				zap.String("http", p.HTTP), zap.String("grpc", p.GRPC), zap.String("log", p.LogFile))
			return p, nil
		}
		if attempt == startAttempts || !strings.Contains(err.Error(), "already in use") {
			return nil, err
		}
		o.Logger.Info("a port was taken; starting triton on others", zap.String("server", o.Name))
	}
}

func startOnce(ctx context.Context, o Options) (*Process, error) {
	var ports [3]*Port
	for i := range ports {
		port, err := ReservePort()
		if err != nil {
			return nil, err
		}
		defer port.Release()
		ports[i] = port
	}
	shmPrefix := "berth_" + rand.Text()[:12] + "_"
	if err := o.aliasRepositories(shmDir + shmPrefix); err != nil {
		return nil, err
	}
	p, err := spawn(o, tether.Spec{
		Path:   o.Command.Path,
		Args:   o.arguments(shmPrefix, ports[0], ports[1], ports[2]),
		Env:    slices.Concat(os.Environ(), o.Command.Env, o.Env),
		Litter: shmDir + shmPrefix + "*",
	})
	if err != nil {
		return nil, fmt.Errorf("start triton %s: %w", o.Name, err)
	}
	p.HTTP, p.GRPC, p.Metrics = ports[0].Addr(), ports[1].Addr(), ports[2].Addr()

	for !p.live(ctx) {
		select {
		case <-p.done:
			return nil, p.err
		case <-ctx.Done():
			p.Stop(0)
			return nil, p.quoteLog(fmt.Errorf("triton %s did not become live: %w", o.Name, context.Cause(ctx)))
		case <-time.After(probeInterval):
		}
	}
	return p, nil
}

// aliasRepositories gives Triton a link in place of a path such as "My Models",
// under which every Python load would hang. The links go with the server's regions.
func (o *Options) aliasRepositories(prefix string) error {
	o.Repositories = slices.Clone(o.Repositories)
	for i, path := range o.Repositories {
		if !strings.ContainsAny(path, shellSyntax) || strings.Contains(path, "://") {
			continue
		}
		target, err := filepath.Abs(path)
		if err != nil {
			return err
		}
		o.Repositories[i] = fmt.Sprint(prefix, "repository", i)
		if err := os.Symlink(target, o.Repositories[i]); err != nil {
			return fmt.Errorf("move %q to a path without spaces or punctuation: %w", path, err)
		}
	}
	return nil
}

func spawn(o Options, spec tether.Spec) (*Process, error) {
	log, err := openJournal(o.LogDir, o.Name)
	if err != nil {
		return nil, err
	}
	output, err := newTap(io.MultiWriter(relay{o.Logger.With(zap.String("server", o.Name))}, log))
	if err != nil {
		log.close()
		return nil, err
	}
	tree, err := tether.Start(spec, output.w)
	if err != nil {
		output.close()
		log.close()
		return nil, err
	}

	p := &Process{PID: tree.PID, LogFile: log.path, tree: tree, log: log, catchUp: output.catchUp, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		err := tree.Wait()
		output.close()
		log.close()
		p.err = p.whyEnded(o.Name, err)
	}()
	return p, nil
}

func (p *Process) whyEnded(name string, exit error) error {
	switch {
	case p.stopped.Load():
		return ErrStopped
	case exit == nil:
		exit = errors.New("exit status 0")
	case exit.Error() == "signal: killed":
		exit = fmt.Errorf("%w (by someone, or by the kernel for lack of memory)", exit)
	}
	return p.quoteLog(fmt.Errorf("triton %s ended: %w", name, exit))
}

func (p *Process) quoteLog(err error) error {
	if p.LogFile != "" {
		err = fmt.Errorf("%w; its log is %s", err, p.LogFile)
	}
	if words := lastWords(p.log.since(0)); words != "" {
		err = fmt.Errorf("%w; its last complaints:\n%s", err, words)
	}
	return err
}

// live asks over HTTP, which Triton starts after gRPC.
func (p *Process) live(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.HTTP+"/v2/health/live", nil)
	if err != nil {
		return false
	}
	// An idle connection would hold up Triton's exit.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// arguments puts the user's flags last, since of a repeated flag Triton takes the last.
func (o Options) arguments(shmPrefix string, http, grpc, metrics *Port) []string {
	args := append(slices.Clone(o.Command.Args),
		"--model-control-mode=explicit",
		"--strict-readiness=false", // or one failed load leaves the server "not ready"
		"--backend-config=python,"+shmPrefixSetting+"="+shmPrefix,
	)
	args = slices.Concat(args, http.Flags("http"), grpc.Flags("grpc"), metrics.Flags("metrics"))
	for _, repository := range o.Repositories {
		args = append(args, "--model-repository="+repository)
	}
	return append(args, o.Args...)
}

// relay repeats in Berth's log the warnings of the embedded ONNX backend, such
// as a fall back to the CPU, which nobody would look for in Triton's.
type relay struct{ logger *zap.Logger }

func (r relay) Write(p []byte) (int, error) {
	const prefix = "berth: "
	if bytes.Contains(p, []byte(prefix)) {
		for _, record := range parseLog(string(p)) {
			if warning, ok := strings.CutPrefix(record.text, prefix); ok && record.level == "W" {
				r.logger.Warn(warning)
			}
		}
	}
	return len(p), nil
}
