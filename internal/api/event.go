package api

import "time"

// EventKind names what happened.
type EventKind string

// The kinds of event.
const (
	EventLoading    EventKind = "loading"
	EventLoad       EventKind = "load"
	EventEviction   EventKind = "eviction"
	EventFailure    EventKind = "failure"
	EventAdoption   EventKind = "adoption"
	EventLeak       EventKind = "leak"
	EventThrashing  EventKind = "thrashing"
	EventWarning    EventKind = "warning"
	EventServerUp   EventKind = "server_up"
	EventServerDown EventKind = "server_down"
)

// Event is one thing that the scheduler did or noticed.
type Event struct {
	ID         uint64    `json:"id"` // counts up from 1
	Time       time.Time `json:"time"`
	Kind       EventKind `json:"kind"`
	Model      string    `json:"model,omitempty"`
	Device     string    `json:"device,omitempty"`
	Server     string    `json:"server,omitempty"`
	Bytes      int64     `json:"bytes,omitempty"`
	DurationMs int64     `json:"duration_ms,omitempty"`
	Message    string    `json:"message"`
	Plan       *Plan     `json:"plan,omitempty"`
}
