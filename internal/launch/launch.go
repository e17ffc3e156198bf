// Package launch runs one managed Triton process: on loopback ports of its own,
// in explicit model control mode, with its log kept, and tied to Berth's life.
// Restarting it is the caller's job.
package launch

import (
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// ErrStopped is why a process ended, when Stop ended it.
var ErrStopped = errors.New("triton was stopped")

// Command is a way to run tritonserver.
type Command struct {
	Path      string
	Args, Env []string
	Backends  []string // those installed; nil when unknown
	Embedded  bool     // the one from `berth runtime install`
}

// Options says how to start a server.
type Options struct {
	Name         string // for messages and the log file
	Command      Command
	Repositories []string
	// Args and Env are the user's and the device's. They win over Berth's
	// defaults, except for the flags that CheckArgs refuses.
	Args, Env []string
	LogDir    string // the log is LogDir/Name.log; with none it is kept in memory only
	Logger    *zap.Logger
}

// Process is a running Triton. It is safe for concurrent use.
type Process struct {
	PID                 int
	HTTP, GRPC, Metrics string // host:port
	LogFile             string

	tree interface {
		Terminate()
		Kill()
	}
	log     *journal
	catchUp func() // brings into log all that has been written so far
	stopped atomic.Bool
	done    chan struct{}
	err     error // set before done closes
}

// Done is closed once Triton has ended, and its workers, the processes that its
// models spawned and its shared memory regions are gone.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err is nil until Done is closed. Then it is ErrStopped, or says why Triton
// ended and quotes its log.
func (p *Process) Err() error {
	select {
	case <-p.done:
		return p.err
	default:
		return nil
	}
}

// Stop sends SIGTERM, kills what is left after grace, and waits for Done. With
// no grace it kills at once. Close idle HTTP connections first: Triton waits for them.
func (p *Process) Stop(grace time.Duration) {
	p.stopped.Store(true)
	if grace > 0 {
		p.tree.Terminate()
		select {
		case <-p.done:
		case <-time.After(grace):
		}
	}
	p.tree.Kill()
	<-p.done
}

// Mark is a position in a process's log.
type Mark int64

// Mark returns the present end of the log. Take one before each load.
func (p *Process) Mark() Mark {
	p.catchUp()
	return p.log.mark()
}

// Explain returns the few lines logged since mark that tell why a load of model
// failed or hangs, or "" if there are none.
func (p *Process) Explain(mark Mark, model string) string {
	p.catchUp()
	return explain(p.log.since(mark), model)
}
