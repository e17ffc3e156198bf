package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/launch"
	"github.com/berth-gateway/berth/internal/repository"
)

// managed is a Triton that Berth starts, and that sees one device.
type managed struct {
	spec    Spec
	options launch.Options
	gauge   *gauge
}

func newManaged(device Device, options launch.Options, host *meter) *managed {
	spec := Spec{Name: options.Name, Managed: true, Local: true, Devices: []Device{device}, Backends: options.Command.Backends}
	spec.OwnRepository = slices.ContainsFunc(options.Repositories, repository.IsURL)
	m := &managed{spec: spec, options: options, gauge: newGauge(spec, host)}
	m.gauge.pid.Store(notStarted)
	return m
}

func (m *managed) Spec() Spec { return m.spec }

func (m *managed) Read(ctx context.Context, notBefore time.Time) Reading {
	return m.gauge.read(ctx, notBefore)
}

func (m *managed) Connect(ctx context.Context) (Conn, error) {
	process, err := launch.Start(ctx, m.options)
	if err != nil {
		return nil, err
	}
	c, err := dial(Address{HTTP: process.HTTP, GRPC: process.GRPC, Metrics: process.Metrics})
	if err != nil {
		process.Stop(0)
		return nil, err
	}
	m.gauge.pid.Store(int64(process.PID))
	return &processConn{conn: c, process: process}, nil
}

// processConn is a conn that also owns the process, and so can read its log.
type processConn struct {
	*conn
	process *launch.Process
}

func (c *processConn) Load(ctx context.Context, model string, override Override) error {
	mark := c.process.Mark()
	err := c.conn.Load(ctx, model, override)
	if err == nil {
		return nil
	}
	return withLog(err, model, c.process.Explain(mark, model))
}

func (c *processConn) Wait(ctx context.Context) error {
	select {
	case <-c.process.Done():
		return c.process.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *processConn) Close(grace time.Duration) {
	// An open connection would make Triton sit out its whole exit timeout.
	c.conn.Close(grace)
	c.process.Stop(grace)
}
