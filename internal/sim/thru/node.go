package thru

import (
	"context"
	"math/rand/v2"
	"net"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
)

// Switches are the ways in which nodes differ. The zero value is a flawless node of the later generation.
//
// Some traits have no switch, since every node has them: lists descend by default, ties come shuffled,
// streams have their own order and time and replay nothing, filters with unknown names are refused,
// and a page of accounts is filtered only after its scan.
type Switches struct {
	// Legacy makes it release 0.3.7, without batch reads, a durable cursor or the stream's later fields.
	Legacy bool
	// Lag is the number of slots by which lists and reads trail the streams, at most 1024.
	Lag int64
	// BlockLead lets the list of blocks run ahead of the other lists, within Lag.
	BlockLead int64
	// Expired is the number of first slots that are no longer kept. Lists over them come back empty.
	Expired int64
	// SilentExpiry calls their blocks missing, as a node that began from a snapshot might, and not expired.
	SilentExpiry bool
	// ShortPages, unless 0, cuts pages to this size, and EmptyPages puts an empty page before each.
	ShortPages int
	EmptyPages bool
	// BatchLimit, unless 0, is the most accounts that a batch read returns.
	BatchLimit int
	Latency    time.Duration
	// FailRate is the share of requests that fail.
	FailRate float64
	// OddIDs cuts the last part off event ids, so that those of one call are equal.
	OddIDs bool
	// Without names the methods that the node does not serve.
	Without []string

	// RateLimit, unless 0, is the requests a second that the node takes, and also the most in one burst.
	RateLimit int
	// RetryAfter makes the refusals of that limit say how long to wait.
	RetryAfter bool
	// ProxyRefuses gives those refusals the code UNAVAILABLE, as a limit in front of a node does.
	ProxyRefuses bool
	// Listings, unless 0, is how many pages of accounts may be in flight that ask for more than live ones.
	Listings int
	// OverBudget refuses every such page.
	OverBudget bool
	// ArchiveError, if set, is the answer to every such page, as when a proxy gives up waiting for it.
	ArchiveError error
	// LiveOnly ignores which state a listing asks for, as release 0.3.7 does.
	LiveOnly bool
	// Archive is what a read gives for a compressed account.
	Archive Archive
	// Body is what a listed transaction has as its body.
	Body Body
	// LostHeaders leaves the header and body out of the transactions of every third slot.
	LostHeaders bool

	// SubscribeDelay is how long a subscription takes to have effect.
	SubscribeDelay time.Duration
	// CutRate is the chance that a stream fails before a message.
	CutRate float64
	// BareEvents leaves the fee payer and the block time out of streamed events.
	BareEvents bool
	// BareDeletes leaves the metadata out of streamed deletes.
	BareDeletes bool
	// CompressDeletes sets `delete` on the update that compresses an account.
	CompressDeletes bool
	// Snapshots sends every account, and StartMarker an end of slot without counters, when a subscription begins.
	Snapshots, StartMarker bool
}

// A Node serves a chain.
type Node struct {
	pb.UnimplementedQueryServiceServer
	pb.UnimplementedStreamingServiceServer
	chain *Chain

	mu            sync.Mutex // guards the rest
	switches      Switches
	random        *rand.Rand
	requests      map[string]int
	intercept     func(method string) error
	subscriptions map[chan Cut]bool
	limiter       *rate.Limiter
	refusals      int
	listings      int // in flight, of those that Listings bounds
}

// NewNode returns a node of a chain, which other nodes may share.
func NewNode(chain *Chain, switches Switches) *Node {
	return &Node{chain: chain, switches: switches, random: rand.New(rand.NewPCG(1, 2)), requests: map[string]int{}, subscriptions: map[chan Cut]bool{}}
}

// Serve answers on a listener until ctx ends.
func (n *Node) Serve(ctx context.Context, listener net.Listener) error {
	server := grpc.NewServer(
		grpc.UnaryInterceptor(n.unary),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second, PermitWithoutStream: true}),
	)
	pb.RegisterQueryServiceServer(server, n)
	pb.RegisterStreamingServiceServer(server, n)
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// Set changes the switches.
func (n *Node) Set(change func(*Switches)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(&n.switches)
}

// Intercept has a function called before each request, such as "ListEvents". It may block, or fail the request.
func (n *Node) Intercept(intercept func(method string) error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.intercept = intercept
}

// Served returns how many requests of all methods have passed the rate limit.
func (n *Node) Served() (served int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, count := range n.requests {
		served += count
	}
	return served
}

// Requests returns how many calls of a method have passed the rate limit.
func (n *Node) Requests(method string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.requests[method]
}

func (n *Node) now() Switches {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.switches
}

func (n *Node) chance(rate float64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.random.Float64() < rate
}

func (n *Node) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if listing, ok := request.(*pb.ListAccountsRequest); ok {
		leave, err := n.enterListing(listing)
		if err != nil {
			return nil, err
		}
		defer leave()
	}
	if err := n.admit(ctx, path.Base(info.FullMethod)); err != nil {
		return nil, err
	}
	return handle(ctx, request)
}

func (n *Node) admit(ctx context.Context, method string) error {
	if err := n.limitRate(ctx); err != nil {
		return err
	}
	n.mu.Lock()
	n.requests[method]++
	s, intercept := n.switches, n.intercept
	n.mu.Unlock()
	if err := source.Sleep(ctx, s.Latency); err != nil {
		return err
	}
	if slices.Contains(s.Without, method) {
		return status.Error(codes.Unimplemented, "unknown method "+method)
	}
	if n.chance(s.FailRate) {
		return status.Error(codes.Unavailable, "upstream request timeout")
	}
	if intercept != nil {
		return intercept(method)
	}
	return nil
}
