package alias

import (
	"slices"
	"sync"

	"github.com/berth-gateway/berth/proxy/internal/wire"
)

// generation is how many open sequences are sure to be remembered.
const generation = 1 << 16

// Route returns the model that serves a request to a. A sequence stays with
// the model on which it started, even if the alias is switched meanwhile.
func (t *Table) Route(a *Alias, params wire.Params) string {
	if params.Sequence == "" {
		return a.pick()
	}
	key := sequence{a.Name, params.Sequence}
	t.sequences.mu.Lock()
	defer t.sequences.mu.Unlock()

	model, known := t.sequences.take(key)
	switch {
	case known && !params.Start:
	case !params.Start && !t.Shared && slices.Contains(a.Serving(), a.Name): // it began before the model's name became an alias
		model = a.Name
	case t.Shared:
		model = a.pickFor(params.Sequence)
	case params.Start:
		model = a.pick()
	default:
		model = a.Primary()
	}
	if !params.End {
		t.sequences.put(key, model)
	}
	return model
}

type sequence struct{ alias, id string }

// pins remembers the model of each open sequence. Clients abandon sequences, so
// it keeps two generations and forgets those that made no step in either.
type pins struct {
	mu         sync.Mutex
	young, old map[sequence]string
}

func (p *pins) take(key sequence) (model string, ok bool) {
	if model, ok = p.young[key]; !ok {
		model, ok = p.old[key]
	}
	delete(p.young, key)
	delete(p.old, key)
	return model, ok
}

func (p *pins) put(key sequence, model string) {
	if p.young == nil || len(p.young) >= generation {
		p.young, p.old = map[sequence]string{}, p.young
	}
	p.young[key] = model
}
