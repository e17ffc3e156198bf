package alias

import (
	"cmp"
	"crypto/sha256"
	"slices"

	"github.com/berth-gateway/berth/proxy/internal/wire"
)

// generation is how many sequences a pins is sure to remember.
const generation = 1 << 16

// Route returns the model that serves a request to a. A sequence stays with
// the model on which it started, even if the alias is switched meanwhile.
func (t *Table) Route(a *Alias, params wire.Params) string {
	if params.Sequence == "" {
		return a.pick()
	}
	key := sequence{a.Name, sha256.Sum256([]byte(params.Sequence))}
	t.pinning.Lock()
	defer t.pinning.Unlock()

	model := cmp.Or(t.open.take(key), t.ended.take(key))
	switch {
	case model != "" && !params.Start:
	case t.Shared:
		model = a.pickFor(key.id)
	case params.Start:
		model = a.pick()
	case slices.Contains(a.Serving(), a.Name): // it began before the model's name became an alias
		model = a.Name
	default:
		model = a.Primary()
	}
	// A last step may be refused, and sent again. Among gateways its draw finds the model,
	// where a pin could be stale: the id may since have begun anew through another.
	if !params.End {
		t.open.put(key, model)
	} else if !t.Shared {
		t.ended.put(key, model)
	}
	return model
}

type sequence struct {
	alias string
	id    [sha256.Size]byte // a digest, since a client's id can be long
}

// pins remembers the models of sequences. Clients abandon sequences, so
// it keeps two generations and forgets those that made no step in either.
type pins struct{ young, old map[sequence]string }

// take forgets a sequence, and returns its model or "".
func (p *pins) take(key sequence) string {
	model := cmp.Or(p.young[key], p.old[key])
	delete(p.young, key)
	delete(p.old, key)
	return model
}

func (p *pins) put(key sequence, model string) {
	if p.young == nil || len(p.young) >= generation {
		p.young, p.old = map[sequence]string{}, p.young
	}
	p.young[key] = model
}
