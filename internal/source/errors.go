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
	// Lacking means that this node does not have what was asked for. The transport asks the other URLs
	// that are ready, and then hands the error back as Refused.
	Lacking bool
	// Wait is above 0 for a rate limit, and is how long the node asked to be left alone.
	Wait time.Duration
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Permanent marks an error that needs a person, such as a wrong key or another chain.
func Permanent(err error) error { return &Error{Err: err, Permanent: true} }

// Refused marks an error that only a different request can cure.
func Refused(err error) error { return &Error{Err: err, Refused: true} }

// Lacking marks an absence that another URL may not share.
func Lacking(err error) error { return &Error{Err: err, Refused: true, Lacking: true} }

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
	var known Error
	marked, ok := errors.AsType[*Error](err)
	if ok {
		known = *marked
	}
	known.Err = err
	return known
}

// ErrPastHead marks an answer for heights that the node has not shown that it holds.
var ErrPastHead = errors.New("the answer goes past the node's head")

// ErrNothingArrived marks a Completer's error that rests on absences alone: so many records
// are pending, with none completed since the source started, that its URL is probably wrong.
var ErrNothingArrived = errors.New("nothing has arrived")
