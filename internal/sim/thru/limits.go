package thru

import (
	"context"
	"fmt"
	"strconv"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
)

// Public has the limits of the public endpoint, for a client without an API key.
var Public = Switches{RateLimit: 10, Listings: 2}

// Refusals returns how many requests the rate limit and the admission of listings have turned away.
func (n *Node) Refusals() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.refusals
}

// limitRate refuses a call, or the opening of a stream, that is over the limit.
func (n *Node) limitRate(ctx context.Context) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.switches
	if s.RateLimit == 0 {
		return nil
	}
	if n.limiter == nil || n.limiter.Burst() != s.RateLimit {
		n.limiter = rate.NewLimiter(rate.Limit(s.RateLimit), s.RateLimit)
	}
	if n.limiter.Allow() {
		return nil
	}
	n.refusals++
	if s.RetryAfter {
		trailer := metadata.Pairs("retry-after", "1", "x-ratelimit-limit", strconv.Itoa(s.RateLimit), "x-ratelimit-remaining", "0")
		if err := grpc.SetTrailer(ctx, trailer); err != nil {
			return err
		}
	}
	switch {
	case s.ProxyRefuses:
		return status.Error(codes.Unavailable, "rate limit exceeded")
	case metadata.ValueFromIncomingContext(ctx, "authorization") != nil:
		return status.Error(codes.ResourceExhausted, "rate limit exceeded")
	}
	message := fmt.Sprintf("rate limit for requests without an API key exceeded (%d weighted requests/s per IP).", s.RateLimit)
	return status.Error(codes.ResourceExhausted, message)
}

// enterListing admits a page of accounts, which is in flight until leave is called.
func (n *Node) enterListing(request *pb.ListAccountsRequest) (leave func(), err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch s := n.switches; {
	case s.listedState(request) == pb.AccountStateFilter_ACCOUNT_STATE_FILTER_LIVE:
		return func() {}, nil
	case s.ArchiveError != nil:
		return nil, s.ArchiveError
	case s.OverBudget:
		n.refusals++
		return nil, status.Error(codes.ResourceExhausted, "account listing database budget exceeded")
	case s.Listings > 0 && n.listings >= s.Listings:
		n.refusals++
		return nil, status.Error(codes.ResourceExhausted, "account listing capacity exhausted; retry later")
	}
	n.listings++
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.listings--
	}, nil
}

func (s Switches) listedState(request *pb.ListAccountsRequest) pb.AccountStateFilter {
	if s.Legacy || s.LiveOnly {
		return pb.AccountStateFilter_ACCOUNT_STATE_FILTER_LIVE
	}
	return request.GetState()
}
