package api

import "time"

// Code sorts refusals, so that one table can give each its HTTP and gRPC status.
type Code int

// The codes of an Error.
const (
	CodeUnknownModel Code = iota + 1 // not in any repository
	CodeUnknownDevice
	CodeInvalid     // the call makes no sense
	CodeOff         // unloaded by a call
	CodeLoadFailed  // the model is broken, or backing off
	CodeTooLarge    // can never fit
	CodeUnavailable // no room, no server or no time just now
	CodeQueueFull   // too many requests wait for the model's load
	CodeBusy        // its requests outlasted the drain timeout
	CodeInternal    // the state could not be stored
)

// Error is a refusal by the scheduler. Message names the cause and the fix.
type Error struct {
	Code       Code
	Message    string
	RetryAfter time.Duration // 0 when trying again will not help
	Plan       *Plan         // the decision behind it, if there was one
}

func (e *Error) Error() string { return e.Message }
