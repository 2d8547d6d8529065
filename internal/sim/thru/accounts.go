package thru

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
)

// An Archive is what a read of the current or historical version gives for a compressed account.
type Archive int

// Which of these a real node does is not known.
const (
	// WholeArchive gives the account and its plain bytes, both marked as compressed.
	WholeArchive Archive = iota
	// MetaArchive gives the metadata without the bytes.
	MetaArchive
	// HistoricalArchive gives the last version from before the compression.
	HistoricalArchive
	// ExpiredArchive answers that the account is not retained.
	ExpiredArchive
	// NoArchive answers that there is no such account.
	NoArchive
)

func (a *Account) meta() *pb.AccountMeta {
	return &pb.AccountMeta{
		Flags:    &pb.AccountFlags{IsDeleted: a.Deleted, IsCompressed: a.Compressed},
		DataSize: uint32(len(a.Data)), Seq: a.Seq, Owner: &pb.Pubkey{Value: a.Owner[:]}, Balance: a.Balance, LastUpdatedSlot: &a.Slot,
	}
}

func (a *Account) message(view pb.AccountView) *pb.Account {
	m := &pb.Account{Address: &pb.Pubkey{Value: a.Address[:]}, Meta: a.meta(), VersionContext: &pb.VersionContextMetadata{Slot: a.Slot}}
	if view != pb.AccountView_ACCOUNT_VIEW_META_ONLY {
		m.Data = &pb.AccountData{Data: a.Data, Compressed: a.Compressed}
	}
	return m
}

// view is as much of an account as a read gets.
func (s Switches) view(a *Account, asked pb.AccountView) pb.AccountView {
	if a.Compressed && s.Archive == MetaArchive {
		return pb.AccountView_ACCOUNT_VIEW_META_ONLY
	}
	return asked
}

func (a *Account) rawMeta() []byte {
	little := binary.LittleEndian
	b := append(little.AppendUint16(make([]byte, 0, 64), 0xC7A3), 1, byte(0x40*flag(a.Compressed)))
	b = append(little.AppendUint64(little.AppendUint32(b, uint32(len(a.Data))), a.Seq), a.Owner[:]...)
	return little.AppendUint64(little.AppendUint64(b, a.Balance), 0)
}

var accountFilters = dialect[*Account]{
	numbers: map[string]func(*Account) uint64{
		"account.meta.data_size":         func(a *Account) uint64 { return uint64(len(a.Data)) },
		"account.meta.last_updated_slot": func(a *Account) uint64 { return a.Slot },
		"account.meta.balance":           func(a *Account) uint64 { return a.Balance },
		"account.meta.seq":               func(a *Account) uint64 { return a.Seq },
	},
	bytes: map[string]func(*Account) []byte{
		"account.address.value":    func(a *Account) []byte { return a.Address[:] },
		"account.meta.owner.value": func(a *Account) []byte { return a.Owner[:] },
	},
	params: []string{"owner_bytes", "min_updated_slot", "min_slot", "prefix", "tag"},
}

// ListAccounts implements the node's API. It never sends data, which a real node may not either.
func (n *Node) ListAccounts(_ context.Context, request *pb.ListAccountsRequest) (*pb.ListAccountsResponse, error) {
	if request.GetFilter().GetExpression() == "" {
		return nil, status.Error(codes.InvalidArgument, "a filter is required")
	}
	s, c := n.now(), n.chain
	owner, state := request.GetFilter().GetParams()["owner_bytes"].GetBytesValue(), s.listedState(request)
	c.lockOrdered()
	defer c.mu.RUnlock()
	accounts, page, err := listing[*Account]{
		dialect: accountFilters, hi: len(c.ordered),
		item: func(i int) *Account {
			if a := c.ordered[i].at(c.stored(s)); a != nil {
				return a
			}
			return &Account{Address: Key(c.ordered[i].address()), Deleted: true}
		},
		key: func(i int) string { return hex.EncodeToString(c.ordered[i].address()) },
		scanned: func(a *Account) bool {
			if a.Compressed {
				// The archive has no index by owner, so its scan covers the whole chain.
				return state != pb.AccountStateFilter_ACCOUNT_STATE_FILTER_LIVE
			}
			return !a.Deleted && state != pb.AccountStateFilter_ACCOUNT_STATE_FILTER_COMPRESSED && (owner == nil || bytes.Equal(a.Owner[:], owner))
		},
	}.page(request.GetFilter(), request.GetPage(), s)
	response := &pb.ListAccountsResponse{Page: page}
	for _, a := range accounts {
		response.Accounts = append(response.Accounts, a.message(pb.AccountView_ACCOUNT_VIEW_META_ONLY))
	}
	return response, err
}

// find returns nil for an account that a read does not see. The caller holds the lock.
func (c *Chain) find(address *pb.Pubkey, version *pb.VersionContext, s Switches) (*Account, error) {
	if len(address.GetValue()) != len(Key{}) {
		return nil, status.Error(codes.InvalidArgument, "an address has 32 bytes")
	}
	slot := c.stored(s)
	if pinned, ok := version.GetVersion().(*pb.VersionContext_Slot); ok {
		if int64(pinned.Slot) > slot && !s.Legacy {
			return nil, status.Error(codes.FailedPrecondition, "the slot is above the durable cursor")
		}
		slot = min(slot, int64(pinned.Slot))
	}
	versions := c.accounts[Key(address.Value)]
	switch a := versions.at(slot); {
	case a == nil || !a.Compressed:
		return a, nil
	case version.GetCurrentOrHistorical() == nil || s.Archive == NoArchive:
		return nil, nil
	case s.Archive == ExpiredArchive:
		return nil, notRetained("account")
	case s.Archive == HistoricalArchive:
		return versions.before(a), nil
	default:
		return a, nil
	}
}

// GetAccount implements the node's API.
func (n *Node) GetAccount(_ context.Context, request *pb.GetAccountRequest) (*pb.Account, error) {
	s := n.now()
	n.chain.mu.RLock()
	defer n.chain.mu.RUnlock()
	a, err := n.chain.find(request.GetAddress(), request.GetVersionContext(), s)
	if a == nil {
		return nil, cmp.Or(err, status.Error(codes.NotFound, "no such account"))
	}
	return a.message(s.view(a, request.GetView())), nil
}

// BatchGetRawAccounts implements the node's API.
func (n *Node) BatchGetRawAccounts(_ context.Context, request *pb.BatchGetRawAccountsRequest) (*pb.BatchGetRawAccountsResponse, error) {
	s, count := n.now(), len(request.GetItems())
	switch {
	case s.Legacy:
		return nil, status.Error(codes.Unimplemented, "unknown method BatchGetRawAccounts")
	case count > 1000:
		return nil, status.Error(codes.InvalidArgument, "a batch has at most 1000 items")
	case s.BatchLimit > 0 && count > s.BatchLimit:
		return nil, status.Error(codes.ResourceExhausted, "the response is too large")
	}
	n.chain.mu.RLock()
	defer n.chain.mu.RUnlock()
	response := &pb.BatchGetRawAccountsResponse{Accounts: make(map[string]*pb.RawAccount, count)}
	for _, item := range request.GetItems() {
		a, err := n.chain.find(item.GetAddress(), request.GetVersionContext(), s)
		if err != nil && status.Code(err) != codes.NotFound {
			return nil, err
		}
		if a == nil {
			continue
		}
		raw := &pb.RawAccount{Address: item.GetAddress(), RawMeta: a.rawMeta(), VersionContext: &pb.VersionContextMetadata{Slot: a.Slot}}
		if s.view(a, request.GetView()) != pb.AccountView_ACCOUNT_VIEW_META_ONLY {
			raw.RawData = a.Data
		}
		response.Accounts[a.Address.String()] = raw
	}
	return response, nil
}
