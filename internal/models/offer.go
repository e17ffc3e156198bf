package models

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/repository"
)

// advance offers what a source holds, once it has stood still, or now.
func (l *Library) advance(e *entry, s *sighting, now bool) {
	if e.seen.writing != "" && !e.seen.settled && (!now || !l.inPlace) {
		return
	}
	if !e.seen.settled && !now {
		at, due := time.Now(), e.seen.since.Add(l.settleTime(e))
		r, isRemote := e.seen.origin.(*remote)
		if isRemote && !r.IsHub() && !s.at.IsZero() { // a listing of an earlier run cannot be bettered just now
			at = s.at
		}
		if at.Before(due) && l.settleTime(e) > 0 {
			if isRemote {
				r.hurry(due)
			}
			return
		}
	}
	if !e.seen.settled && !l.identify(e, s) {
		return
	}
	e.seen.settled = true
	r := e.seen.revision
	declined := r != nil && r.Revision == e.Declined // it had its load call in an earlier run
	if e.offered != r && (now || !l.manual(e.name) || e.Accepted == "" || declined) {
		l.offer(e, r)
	}
}

// identify finds out whether a sighting is a revision that is known, and reports whether it could.
//
// A revision's name follows its files' sizes and times, so that it is the same on every host that has a copy.
// Where only their inodes or change times differ from a known one's, the content decides. So it does
// at a first sighting, which may be of another gateway's copy, if only their times differ.
func (l *Library) identify(e *entry, s *sighting) bool {
	r := e.seen.revision
	if r == nil {
		return true
	}
	var alike []*revision
	for _, known := range e.known() {
		if known.Listed != r.Listed && (!e.seen.first || known.Shape != r.Shape) {
			continue
		}
		if e.inSource(known) || r.Sum != "" && r.Sum != unknownSum && known.Sum == r.Sum {
			l.recognize(e, known)
			return true
		}
		if slices.Contains(e.Revisions, known) { // any other has never been loaded
			alike = append(alike, known)
		}
	}
	if r.Sum == "" && s.dir != "" && slices.ContainsFunc(alike, func(known *revision) bool { return known.Sum != "" }) {
		l.compare(e, s)
		return false
	}
	if e.find(r.Revision) != nil {
		r.Revision = r.Key
	}
	return true
}

// recognize lets a known revision stand for the sighting, which may have moved or been copied.
func (l *Library) recognize(e *entry, known *revision) {
	r := e.seen.revision
	if known.Stamp != r.Stamp || known.Dir != r.Dir {
		l.changed(e)
	}
	r.Revision = known.Revision
	known.Model, known.Listed, known.Stamp, e.seen.revision = r.Model, r.Listed, r.Stamp, known
}

// compare reads a sighting's content in the background, and then looks again.
func (l *Library) compare(e *entry, s *sighting) {
	if e.seen.summing {
		return
	}
	r := e.seen.revision
	e.seen.summing = true
	l.tasks.Go(func() {
		sum := l.sum(l.content(s), s.dir)
		l.mu.Lock()
		r.Sum = sum
		l.mu.Unlock()
		l.observe(e.name, false)
	})
}

// offer makes a revision the model's candidate. With nil, the model is gone.
func (l *Library) offer(e *entry, r *revision) {
	e.offered, e.deferred = r, nil
	if e.Declined != "" && (r == nil || r.Revision != e.Declined) {
		e.Declined = ""
		l.changed(e)
	}
	if e.Accepted != "" && r == nil {
		e.Accepted = "" // whatever comes under its name later is a new model
		l.changed(e)
	}
	if e.Accepted == "" || r == nil || r.Revision == e.Accepted || r.Revision == e.Declined {
		return
	}
	l.reconsider(e)
	// A release may change an ensemble and its parts, and each alone is broken until the others have come.
	for _, other := range l.entries {
		if other.offered != nil && other.offered.Revision == other.Declined && other.offered.Rejection != "" &&
			l.related(r, other.offered) {
			l.reconsider(other)
			l.publish(other)
		}
	}
}

// related reports whether one of two models calls the other, or a third calls both.
func (l *Library) related(a, b *revision) bool {
	calls := func(caller, callee *revision) bool { return slices.Contains(caller.Dependencies(), callee.Name) }
	for _, user := range l.entries {
		if user.offered != nil && calls(user.offered, a) && calls(user.offered, b) {
			return true
		}
	}
	return calls(a, b) || calls(b, a)
}

func (l *Library) offeredModel(name string) *repository.Model {
	if e := l.entries[name]; e != nil && e.offered != nil {
		return &e.offered.Model
	}
	return nil
}

// reconsider gives a model's candidate a new chance, unless it is plain that it would break an ensemble.
func (l *Library) reconsider(e *entry) {
	r, accepted := e.offered, e.accepted()
	if e.Declined != "" {
		l.changed(e)
	}
	e.Declined, r.Rejection = "", ""
	if r.Problem != nil || accepted == nil || !l.usable(e, accepted) {
		return
	}
	for _, user := range l.entries {
		if user.offered == nil || repository.Mismatch(&user.offered.Model, &accepted.Model, l.offeredModel) != nil {
			continue
		}
		if err := repository.Mismatch(&user.offered.Model, &r.Model, l.offeredModel); err != nil {
			l.decline(e, r, fmt.Sprintf("it would break the ensemble %s, since %v; change both, or neither", user.name,
				err))
			return
		}
	}
}
