package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/units"
)

const (
	// Models thrash when, within thrashWindow, thrashReloads of them are asked for within quickReload of their eviction.
	quickReload   = time.Minute
	thrashWindow  = 5 * time.Minute
	thrashReloads = 4
	thrashReport  = time.Minute // the least time between reports, unless the figure grows
)

// thrash is the recent loads that undid an eviction.
type thrash struct {
	reloads    []reload
	reportedAt time.Time
	missing    int64 // as last reported
}

type reload struct {
	model *model
	at    time.Time
	bytes int64
}

// noteReload looks for thrashing, when a load for waiting requests has been booked.
func (s *Scheduler) noteReload(m *model, now time.Time) {
	if now.Sub(m.evictedAt) > quickReload {
		return
	}
	t := &s.thrash
	t.reloads = slices.DeleteFunc(t.reloads, func(r reload) bool { return now.Sub(r.at) > thrashWindow })
	t.reloads = append(t.reloads, reload{m, now, m.lastPlan.NeededBytes})
	if len(t.reloads) < thrashReloads {
		return
	}

	// All of them would stay if there were also room for those that are out just now.
	var missing int64
	sizes := map[string]int64{}
	for _, r := range t.reloads {
		sizes[r.model.name] = when(!slices.ContainsFunc(r.model.replicas, func(r *replica) bool { return !r.claimed }), r.bytes)
	}
	for _, bytes := range sizes {
		missing += bytes
	}
	if missing == 0 || now.Sub(t.reportedAt) < thrashReport && missing <= t.missing {
		return
	}
	t.reportedAt, t.missing = now, missing
	names := slices.Sorted(maps.Keys(sizes))
	if len(names) > 8 {
		names = append(names[:8], fmt.Sprintf("%d more", len(names)-8))
	}
	s.events.Add(api.Event{Kind: api.EventThrashing, Model: m.name, Bytes: missing, Plan: m.lastPlan, Message: fmt.Sprintf(
		"models are thrashing: %s evict each other, with %d reloads in %s; %s more memory would end it",
		strings.Join(names, ", "), len(t.reloads), units.Duration(now.Sub(t.reloads[0].at)), units.Bytes(missing))})
}

// warning is for the status of a model that thrashes, and else "".
func (t *thrash) warning(m *model, now time.Time) string {
	if now.Sub(t.reportedAt) > thrashWindow || now.Sub(m.evictedAt) > thrashWindow ||
		!slices.ContainsFunc(t.reloads, func(r reload) bool { return r.model == m }) {
		return ""
	}
	return fmt.Sprintf("it is thrashing; %s more memory would end that", units.Bytes(t.missing))
}
