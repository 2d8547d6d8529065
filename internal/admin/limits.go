package admin

import (
	"context"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	rpc "google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

const (
	// maxCalls is for the gRPC calls of all connections together. Each may hold a request that is still arriving.
	maxCalls = 1024
	// maxReads is for the answers that one HTTP handler builds and sends at a time.
	maxReads = 16
)

// limitCalls refuses a gRPC call past maxCalls before its request is read.
func limitCalls() tap.ServerInHandle {
	calls := semaphore.NewWeighted(maxCalls)
	return func(ctx context.Context, _ *tap.Info) (context.Context, error) {
		if !calls.TryAcquire(1) {
			return nil, rpc.Errorf(codes.ResourceExhausted, "this replica already serves its maximum of %d calls", maxCalls)
		}
		context.AfterFunc(ctx, func() { calls.Release(1) })
		return ctx, nil
	}
}

// limitReads has requests take turns, so that the answers which clients leave unread cannot fill the memory.
func limitReads(next http.Handler) http.Handler {
	turns := semaphore.NewWeighted(maxReads)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A slow upload must end before the request takes a turn.
		if _, err := io.Copy(io.Discard, http.MaxBytesReader(w, r.Body, maxRequestBytes)); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		waiting, cancel := context.WithTimeout(r.Context(), readTimeout)
		defer cancel()
		if turns.Acquire(waiting, 1) != nil {
			http.Error(w, "too many answers are waiting for their clients: try again", http.StatusServiceUnavailable)
			return
		}
		defer turns.Release(1)
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(sendTimeout)) // if the connection is closed, the write says so
		next.ServeHTTP(w, r)
	})
}
