package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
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
	litter := shmDir + shmPrefix + "*"
	if err := o.linkRepositories(shmDir + shmPrefix); err != nil {
		tether.Remove(litter)
		return nil, err
	}
	p, err := spawn(o, tether.Spec{
		Path:   o.Command.Path,
		Args:   o.arguments(shmPrefix, ports[0], ports[1], ports[2]),
		Env:    slices.Concat(os.Environ(), o.Command.Env, o.Env),
		Litter: litter,
	})
	if err != nil {
		tether.Remove(litter)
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
