package cluster

import (
	"context"

	"github.com/berth-gateway/berth/internal/fleet"
)

// fenced is a server that only a leader in its term can change. A bare Triton knows nothing
// of terms, and an agent learns of a new one only when its leader calls.
type fenced struct {
	fleet.Server
	check func() error
}

func (f fenced) Connect(ctx context.Context) (fleet.Conn, error) {
	conn, err := f.Server.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return fencedConn{conn, f.check}, nil
}

type fencedConn struct {
	fleet.Conn
	check func() error
}

func (c fencedConn) Load(ctx context.Context, model string, override fleet.Override) error {
	if err := c.check(); err != nil {
		return err
	}
	return c.Conn.Load(ctx, model, override)
}

func (c fencedConn) Unload(ctx context.Context, model string) error {
	if err := c.check(); err != nil {
		return err
	}
	return c.Conn.Unload(ctx, model)
}
