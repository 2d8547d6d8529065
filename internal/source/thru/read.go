package thru

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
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
	if meta := m.GetMeta(); meta != nil && meta.LastUpdatedSlot != nil {
		slot = *meta.LastUpdatedSlot
	}
	a := fromMeta(m.GetAddress().GetValue(), slot, m.GetMeta())
	a.data = m.GetData().GetData()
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

// readOne returns nil for an account that the node does not have.
func (n *node) readOne(ctx context.Context, key string) (*account, error) {
	m, err := n.GetAccount(ctx, &pb.GetAccountRequest{Address: &pb.Pubkey{Value: []byte(key)}, View: pb.AccountView_ACCOUNT_VIEW_FULL, VersionContext: currentOrArchived})
	switch {
	case status.Code(err) == codes.NotFound && notRetained(err):
		return &account{key: key, archived: true}, nil
	case status.Code(err) == codes.NotFound:
		return nil, nil
	case err != nil:
		return nil, err
	case m.GetData().GetCompressionAlgorithm() != "":
		return nil, source.Permanent(fmt.Errorf("the node sent account %s with packed data, which no client can read", abi.Address([]byte(key))))
	}
	a := fromMessage(m)
	if a.key = key; m.GetMeta() == nil || !a.whole() && !a.archived {
		return nil, fmt.Errorf("the node sent only a part of account %s", abi.Address([]byte(key)))
	}
	return a, nil
}

func batchRequest(keys []string) *pb.BatchGetRawAccountsRequest {
	request := &pb.BatchGetRawAccountsRequest{View: pb.AccountView_ACCOUNT_VIEW_FULL, VersionContext: currentOrArchived}
	request.Items = make([]*pb.BatchGetRawAccountsItem, len(keys))
	for i, key := range keys {
		request.Items[i] = &pb.BatchGetRawAccountsItem{Address: &pb.Pubkey{Value: []byte(key)}}
	}
	return request
}

// readBatch fills in those accounts that the node sends whole.
func (n *node) readBatch(ctx context.Context, keys []string, found []*account) error {
	response, err := n.BatchGetRawAccounts(ctx, batchRequest(keys))
	if half := len(keys) / 2; status.Code(err) == codes.ResourceExhausted {
		if half == 0 {
			return nil
		}
		if err := n.readBatch(ctx, keys[:half], found[:half]); err != nil {
			return err
		}
		return n.readBatch(ctx, keys[half:], found[half:])
	}
	var room [abi.AddressLength]byte
	for i, key := range keys {
		if m := response.GetAccounts()[string(abi.AppendAddress(room[:0], []byte(key)))]; m != nil {
			a, err := fromRaw(key, m)
			if err != nil {
				return err
			}
			if a.whole() {
				found[i] = a
			}
		}
	}
	return err
}

// read returns each wanted account at that version or a later one, or nil if it is gone.
// The node must have stored the slot `seen`, or its silence would prove nothing.
func (c *chain) read(ctx context.Context, wanted []*account, seen int64) ([]*account, error) {
	keys, found := make([]string, len(wanted)), make([]*account, len(wanted))
	for i, w := range wanted {
		keys[i] = w.key
	}
	if err := c.try(ctx, func(n *node) error {
		if clear(found); !n.batches {
			return nil
		}
		return n.readBatch(ctx, keys, found)
	}); err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.concurrency)
	var vouched sync.Map // of the nodes that have stored `seen`
	for i, w := range wanted {
		if found[i].reaches(w.version) {
			continue
		}
		group.Go(func() error {
			return c.try(ctx, func(n *node) (err error) {
				_, known := vouched.Load(n)
				if found[i], err = n.readOne(ctx, w.key); err != nil || found[i].reaches(w.version) || found[i] == nil && known {
					return err
				}
				if err := n.hasStored(ctx, seen); err != nil {
					return err
				}
				vouched.Store(n, true)
				if found[i], err = n.readOne(ctx, w.key); err == nil && found[i] != nil && !found[i].reaches(w.version) {
					return lagging(found[i].version.Height, w.version.Height)
				}
				return err
			})
		})
	}
	return found, group.Wait()
}

// reaches reports whether a read is as new as a version, or as new as an archived account's will get.
func (a *account) reaches(version source.Position) bool {
	return a != nil && (a.archived || a.version.Compare(version) >= 0)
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
