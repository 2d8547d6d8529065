package thru

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

const (
	fullView = pb.AccountView_ACCOUNT_VIEW_FULL
	metaView = pb.AccountView_ACCOUNT_VIEW_META_ONLY
)

// A read of the current version alone would call an archived account missing.
var currentOrArchived = &pb.VersionContext{Version: &pb.VersionContext_CurrentOrHistorical{CurrentOrHistorical: &pb.VersionContext_Latest{}}}

// fromMeta is an account without its data.
func fromMeta(key []byte, slot uint64, meta *pb.AccountMeta) *account {
	archived := meta.GetFlags().GetIsCompressed()
	return &account{
		key: string(key), version: source.Position{Height: signed(slot), Index: signed(meta.GetSeq())},
		owner: meta.GetOwner().GetValue(), size: int(meta.GetDataSize()), balance: meta.GetBalance(), seq: meta.GetSeq(),
		deleted: meta.GetFlags().GetIsDeleted() && !archived, archived: archived,
	}
}

func fromMessage(m *pb.Account) *account {
	slot := m.GetVersionContext().GetSlot()
	meta := m.GetMeta()
	if meta != nil && meta.LastUpdatedSlot != nil {
		slot = *meta.LastUpdatedSlot
	}
	a := fromMeta(m.GetAddress().GetValue(), slot, m.GetMeta())
	if m.GetData().GetCompressionAlgorithm() == "" {
		a.data = m.GetData().GetData()
	}
	return a
}

func fromRaw(key string, m *pb.RawAccount) (*account, error) {
	const metaSize, magic, deletedBit, compressedBit = 64, 0xC7A3, 0x10, 0x40
	meta, little := m.GetRawMeta(), binary.LittleEndian
	if len(meta) < metaSize || little.Uint16(meta) != magic {
		return nil, fmt.Errorf("the node sent account %s with metadata of an unknown form", abi.Address([]byte(key)))
	}
	seq := little.Uint64(meta[8:])
	return &account{
		key: key, version: source.Position{Height: signed(m.GetVersionContext().GetSlot()), Index: signed(seq)},
		owner: meta[16:48], size: int(little.Uint32(meta[4:])), balance: little.Uint64(meta[48:]), seq: seq, data: m.GetRawData(),
		deleted: meta[3]&(deletedBit|compressedBit) == deletedBit, archived: meta[3]&compressedBit != 0,
	}, nil
}

// whole reports whether the account came with all its bytes, which an archived one may not.
func (a *account) whole() bool {
	return a.deleted || len(a.data) == a.size && (a.size > 0 || !a.archived)
}

// readOne returns nil for an account that the node does not have. For one that the node may
// only have ceased to keep, it returns an archived account of which nothing else is known.
func (n *node) readOne(ctx context.Context, key string, view pb.AccountView) (*account, error) {
	m, err := n.GetAccount(ctx, &pb.GetAccountRequest{Address: &pb.Pubkey{Value: []byte(key)}, View: view, VersionContext: currentOrArchived})
	switch {
	case notRetained(err) || errorType(err) == pb.ErrorType_ERROR_TYPE_NOT_FOUND_OR_NOT_RETAINED:
		return &account{key: key, archived: true}, nil
	case status.Code(err) == codes.NotFound:
		return nil, nil
	case err != nil:
		return nil, err
	}
	a := fromMessage(m)
	a.key = key
	algorithm := m.GetData().GetCompressionAlgorithm()
	switch {
	case m.GetMeta() != nil && (view == metaView || a.whole() || a.archived):
		return a, nil
	case algorithm != "":
		return nil, source.Permanent(fmt.Errorf("the node sent account %s packed with %.40q, which no client can read", abi.Address([]byte(key)), algorithm))
	}
	return nil, fmt.Errorf("the node sent only a part of account %s", abi.Address([]byte(key)))
}

func batchRequest(keys []string, view pb.AccountView) *pb.BatchGetRawAccountsRequest {
	request := &pb.BatchGetRawAccountsRequest{View: view, VersionContext: currentOrArchived}
	request.Items = make([]*pb.BatchGetRawAccountsItem, len(keys))
	for i, key := range keys {
		request.Items[i] = &pb.BatchGetRawAccountsItem{Address: &pb.Pubkey{Value: []byte(key)}}
	}
	return request
}

// readBatch fills in those accounts that the node sends. It halves a batch whose answer is too large.
func (n *node) readBatch(ctx context.Context, keys []string, view pb.AccountView, found []*account) error {
	response, err := n.BatchGetRawAccounts(ctx, batchRequest(keys, view))
	if tooLarge(err) {
		half := len(keys) / 2
		if half == 0 {
			return nil
		}
		if err := n.readBatch(ctx, keys[:half], view, found[:half]); err != nil {
			return err
		}
		return n.readBatch(ctx, keys[half:], view, found[half:])
	}
	if err != nil {
		return err
	}
	var room [abi.AddressLength]byte
	for i, key := range keys {
		m := response.GetAccounts()[string(abi.AppendAddress(room[:0], []byte(key)))]
		if m == nil {
			continue
		}
		found[i], err = fromRaw(key, m)
		if err != nil {
			return err
		}
	}
	return nil
}

// readBatches reads from a node that has stored the slot `seen`, and finds nothing on one without batch reads.
func (c *chain) readBatches(ctx context.Context, keys []string, view pb.AccountView, seen int64) (found []*account, batched bool, err error) {
	found = make([]*account, len(keys))
	err = c.try(ctx, func(n *node) error {
		clear(found)
		batched = n.batches
		err := n.hasShown(ctx, seen)
		if err != nil || !batched {
			return err
		}
		return n.readBatch(ctx, keys, view, found)
	})
	return found, batched, err
}

// readMeta returns those of the accounts that the node has, without their data.
func (c *chain) readMeta(ctx context.Context, keys []string, seen int64) ([]*account, error) {
	found, batched, err := c.readBatches(ctx, keys, metaView, seen)
	if err != nil {
		return nil, err
	}
	group, ctx := source.NewGroup(ctx)
	group.SetLimit(c.concurrency)
	for i := 0; !batched && i < len(keys); i++ {
		group.Go(func() error {
			return c.try(ctx, func(n *node) (err error) {
				if err := n.hasShown(ctx, seen); err != nil {
					return err
				}
				found[i], err = n.readOne(ctx, keys[i], metaView)
				return err
			})
		})
	}
	err = group.Wait()
	return slices.DeleteFunc(found, func(a *account) bool { return a == nil }), err
}

// read returns each wanted account at that version or a later one, or nil if it is gone. Only an archived
// account may come older, or without its bytes. The node must have stored the slot `seen`, or its silence would prove nothing.
func (c *chain) read(ctx context.Context, wanted []*account, seen int64) ([]*account, error) {
	found, _, err := c.readBatches(ctx, keysOf(wanted), fullView, seen)
	if err != nil {
		return nil, err
	}
	group, ctx := source.NewGroup(ctx)
	group.SetLimit(c.concurrency)
	var vouched sync.Map // of the nodes that have just shown `seen` again
	for i, w := range wanted {
		if found[i].answers(w) {
			continue
		}
		group.Go(func() error {
			return c.try(ctx, func(n *node) (err error) {
				_, known := vouched.Load(n)
				found[i], err = n.readOne(ctx, w.key, fullView)
				if err != nil || found[i].answers(w) || found[i] == nil && known {
					return err
				}
				if err := n.hasStored(ctx, seen); err != nil {
					return err
				}
				vouched.Store(n, true)
				found[i], err = n.readOne(ctx, w.key, fullView)
				if err == nil && found[i] != nil && !found[i].answers(w) {
					return lagging(found[i].version.Height, w.version.Height)
				}
				return err
			})
		})
	}
	return found, group.Wait()
}

// answers reports whether a read is as good as a wanted account will get.
func (a *account) answers(wanted *account) bool {
	return a != nil && (a.archived || a.whole() && wanted.archived) || a.reaches(wanted.version)
}

// reaches reports whether a read has all the bytes of a version, or of a later one.
func (a *account) reaches(version source.Position) bool {
	return a != nil && a.whole() && a.version.Compare(version) >= 0
}

func keysOf(accounts []*account) []string {
	keys := make([]string, len(accounts))
	for i, a := range accounts {
		keys[i] = a.key
	}
	return keys
}

// inParts hands over accounts in runs that one request and one commit can hold.
func inParts(accounts []*account, handle func([]*account) error) error {
	const mostBytes = 4 << 20
	for len(accounts) > 0 {
		n, size := 1, accounts[0].size
		for ; n < min(len(accounts), maxPageSize) && size+accounts[n].size <= mostBytes; n++ {
			size += accounts[n].size
		}
		if err := handle(accounts[:n:n]); err != nil {
			return err
		}
		accounts = accounts[n:]
	}
	return nil
}
