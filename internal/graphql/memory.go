package graphql

import (
	"context"

	gqlgen "github.com/99designs/gqlgen/graphql"
	"golang.org/x/sync/semaphore"
)

// weight is what an answer counts towards maxHeldBytes.
func weight(r *gqlgen.Response) int64 {
	if r == nil || len(r.Data) <= smallAnswerBytes {
		return 0
	}
	return int64(len(r.Data))
}

// An outbox bounds the memory of the answers that clients have yet to read.
type outbox struct{ room *semaphore.Weighted }

func newOutbox() outbox { return outbox{semaphore.NewWeighted(maxHeldBytes)} }

// admit counts a query's answer until its request ends. If there is no room, it gives an error in its place.
func (o outbox) admit(request context.Context, r *gqlgen.Response) *gqlgen.Response {
	n := weight(r)
	if n == 0 {
		return r
	}
	if !o.room.TryAcquire(n) {
		return &gqlgen.Response{Errors: busy()}
	}
	context.AfterFunc(request, func() { o.room.Release(n) })
	return r
}

// pace has each answer of a subscription wait for room, and counts it until the transport comes back for the next.
// Waiting takes no memory, since subscribers share an answer until it is sent.
func (o outbox) pace(next gqlgen.ResponseHandler) gqlgen.ResponseHandler {
	var held int64
	return func(ctx context.Context) *gqlgen.Response {
		o.room.Release(held)
		r := next(ctx)
		if held = weight(r); held > 0 && o.room.Acquire(ctx, held) != nil {
			return nil
		}
		return r
	}
}
