package source

import (
	"errors"
	"time"
)

// An Error is a failure of a node, or of the way to it.
type Error struct {
	Err error
	// Endpoint names the node, without its secrets. The transport sets it.
	Endpoint string
	// Permanent means that asking again will not help: a person is needed.
	Permanent bool
	// Refused means that the node works but wants another request, such as a smaller one.
	// The transport hands such an error straight back.
	Refused bool
	// Wait is above 0 for a rate limit, and is how long the node asked to be left alone.
	Wait time.Duration
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Permanent marks an error that needs a person, such as a wrong key or another chain.
func Permanent(err error) error { return &Error{Err: err, Permanent: true} }

// Refused marks an error that only a different request can cure.
func Refused(err error) error { return &Error{Err: err, Refused: true} }

// Throttled marks a rate limit. The endpoint rests for wait, or for a moment if that is 0, and then goes on more slowly.
func Throttled(err error, wait time.Duration) error {
	return &Error{Err: err, Wait: min(max(wait, minThrottle), maxThrottle)}
}

const (
	minThrottle = 250 * time.Millisecond
	maxThrottle = 5 * time.Minute
)

// Classify returns what is known about an error. Unless marked, an error is worth retrying.
func Classify(err error) Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return Error{Err: err, Endpoint: e.Endpoint, Permanent: e.Permanent, Refused: e.Refused, Wait: e.Wait}
	}
	return Error{Err: err}
}
