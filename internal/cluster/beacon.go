package cluster

import (
	"context"
	"sync"
)

// beacon wakes all who wait for a change to what a mutex guards. That mutex guards it too.
type beacon struct{ next chan struct{} }

func (b *beacon) flash() {
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// await gives up mu until done holds, and reports false if ctx ends first.
func (b *beacon) await(ctx context.Context, mu *sync.Mutex, done func() bool) bool {
	for !done() {
		if ctx.Err() != nil {
			return false
		}
		if b.next == nil {
			b.next = make(chan struct{})
		}
		next := b.next
		unlocked(mu, func() {
			select {
			case <-next:
			case <-ctx.Done():
			}
		})
	}
	return true
}

// unlocked gives up mu, which the caller holds, for the length of work.
func unlocked(mu *sync.Mutex, work func()) {
	mu.Unlock()
	defer mu.Lock()
	work()
}
