// Package thru simulates a Thru node of either API generation, with the lags and faults of a real one.
package thru

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

// SlotTime is the time between two blocks.
const SlotTime = 200 * time.Millisecond

// keptSlots is how far back the versions of an account reach, and so the most that a node can lag.
const keptSlots = 1024

// A Key is an address.
type Key [abi.AddressSize]byte

// Named returns an address that stands for a name.
func Named(name string) Key { return sha256.Sum256([]byte(name)) }

func (k Key) String() string { return abi.Address(k[:]) }

// A Tx is a transaction: the events that it emits, in order, and the accounts as it leaves them.
type Tx struct {
	// Call is what the transaction was sent to do. Only a transaction that has one is listed.
	Call   *Call
	Events []Event
	Writes []Account
}

// An Event is emitted by a program, in a call that is 0 at the top level and higher when nested.
type Event struct {
	Program Key
	Call    uint32
	Payload []byte
}

// An Account is one version of an account. The chain sets its Slot and Seq.
type Account struct {
	Address, Owner      Key
	Data                []byte
	Balance             uint64
	Deleted, Compressed bool
	Slot, Seq           uint64
}

// A Chain is what nodes serve. It is safe for concurrent use.
type Chain struct {
	mu       sync.RWMutex // guards the rest
	genesis  time.Time
	slots    uint64 // how many have passed
	blocks   []*pb.Block
	events   []*pb.Event // in the order of a listing
	calls    []*sent
	accounts map[Key]*lineage
	ordered  []*lineage // by address, unless `unordered`
	watchers map[chan *executed]bool

	unordered bool
}

// A lineage is an account's recent versions, oldest first.
type lineage struct{ versions []*Account }

// executed is what streams publish of a slot.
type executed struct {
	slot    uint64
	events  []*pb.Event // in the order of execution
	changes []change
}

type change struct{ before, after *Account }

// NewChain returns a chain without slots, whose first will have the given time.
func NewChain(genesis time.Time) *Chain {
	return &Chain{genesis: genesis, accounts: map[Key]*lineage{}, watchers: map[chan *executed]bool{}}
}

// Reset starts the chain again, under the same chain id, and ends every subscription.
func (c *Chain) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.genesis = c.timeOf(c.slots).Add(time.Hour)
	c.slots, c.blocks, c.events, c.calls, c.ordered = 0, nil, nil, nil, nil
	clear(c.accounts)
	for watcher := range c.watchers {
		c.dismiss(watcher)
	}
}

func (c *Chain) timeOf(slot uint64) time.Time { return c.genesis.Add(time.Duration(slot) * SlotTime) }

// Head returns the last slot, or -1.
func (c *Chain) Head() int64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return int64(c.slots) - 1
}

// Skip lets slots pass without a block.
func (c *Chain) Skip(slots int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.slots += uint64(slots)
}

// Idle adds empty blocks.
func (c *Chain) Idle(slots int) {
	for range slots {
		c.Add()
	}
}

// Add executes a block, and returns its slot.
func (c *Chain) Add(txs ...Tx) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	x, at := &executed{slot: c.slots}, c.timeOf(c.slots)
	hash := sha256.Sum256(binary.BigEndian.AppendUint64(nil, uint64(at.UnixNano())))
	header := &pb.BlockHeader{Slot: x.slot, BlockHash: &pb.BlockHash{Value: hash[:]}, BlockTime: timestamppb.New(at)}
	for i, tx := range txs {
		// An offset counts bytes, so offsets rise but are not consecutive.
		offset := uint32(176 + i*211)
		signature := sha512.Sum512(binary.BigEndian.AppendUint32(hash[:], offset))
		x.emit(header, offset, signature[:], tx.Events)
		if tx.Call != nil {
			c.calls = append(c.calls, &sent{Call: tx.Call, slot: x.slot, offset: offset, signature: signature[:]})
		}
		for _, a := range tx.Writes {
			a.Slot = x.slot
			x.changes = append(x.changes, c.write(&a))
		}
	}
	first := len(c.events)
	c.slots, c.blocks, c.events = c.slots+1, append(c.blocks, &pb.Block{Header: header}), append(c.events, x.events...)
	// A list sorts by call, unlike the stream, and leaves the events of one call in no useful order.
	slices.SortFunc(c.events[first:], func(a, b *pb.Event) int {
		if order := cmp.Or(cmp.Compare(a.BlockOffset, b.BlockOffset), cmp.Compare(a.CallIdx, b.CallIdx)); order != 0 {
			return order
		}
		return cmp.Compare(crc32.ChecksumIEEE([]byte(a.EventId)), crc32.ChecksumIEEE([]byte(b.EventId)))
	})
	c.push(x)
	return int64(x.slot)
}

// Orphan pushes events to subscribers as those of the next slot, from a block that the chain will never have.
func (c *Chain) Orphan(events ...Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	const offset = 176
	x := &executed{slot: c.slots}
	signature := sha512.Sum512(binary.BigEndian.AppendUint64([]byte("orphan"), x.slot))
	x.emit(&pb.BlockHeader{Slot: x.slot, BlockTime: timestamppb.New(c.timeOf(x.slot))}, offset, signature[:], events)
	c.push(x)
}

func (c *Chain) push(x *executed) {
	for watcher := range c.watchers {
		select {
		case watcher <- x:
		default:
			c.dismiss(watcher)
		}
	}
}

// FeePayer pays for every transaction.
var FeePayer = Named("fee payer")

func (x *executed) emit(header *pb.BlockHeader, offset uint32, signature []byte, events []Event) {
	for i := range events {
		e := &events[i]
		x.events = append(x.events, &pb.Event{
			EventId:              fmt.Sprintf("%s:%d:%d:%d:%d", abi.AppendSignature(nil, signature), x.slot, offset, e.Call, i),
			TransactionSignature: &pb.Signature{Value: signature}, Program: &pb.Pubkey{Value: e.Program[:]}, Payload: e.Payload,
			Slot: x.slot, CallIdx: e.Call, BlockOffset: offset, Timestamp: header.BlockTime, FeePayer: &pb.Pubkey{Value: FeePayer[:]},
		})
	}
}

func (c *Chain) write(a *Account) change {
	l := c.accounts[a.Address]
	if l == nil {
		a.Seq, l = 0, &lineage{versions: []*Account{a}}
		c.accounts[a.Address], c.ordered, c.unordered = l, append(c.ordered, l), true
		return change{after: a}
	}
	before := l.versions[len(l.versions)-1]
	if a.Seq = before.Seq + 1; before.Deleted && before.Slot < a.Slot {
		a.Seq = 0
	}
	if a.Deleted {
		a.Owner, a.Data = before.Owner, nil
	}
	for len(l.versions) > 1 && l.versions[1].Slot+keptSlots < a.Slot {
		l.versions = l.versions[1:]
	}
	l.versions = append(l.versions, a)
	return change{before, a}
}

// at returns the version as of a slot, or nil.
func (l *lineage) at(slot int64) *Account {
	if l == nil {
		return nil
	}
	for _, a := range slices.Backward(l.versions) {
		if int64(a.Slot) <= slot && !a.Deleted {
			return a
		} else if int64(a.Slot) <= slot {
			break
		}
	}
	return nil
}

// before returns the version that another replaced, or nil.
func (l *lineage) before(a *Account) *Account {
	if i := slices.Index(l.versions, a); i > 0 {
		return l.versions[i-1]
	}
	return nil
}

// Events returns every event so far. The caller must not change them.
func (c *Chain) Events() []*pb.Event {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clip(c.events)
}

// Accounts returns the accounts that exist now, by address.
func (c *Chain) Accounts() (accounts []Account) {
	c.lockOrdered()
	defer c.mu.RUnlock()
	for _, l := range c.ordered {
		if a := l.at(int64(c.slots)); a != nil {
			accounts = append(accounts, *a)
		}
	}
	return accounts
}

// lockOrdered takes the read lock, with the accounts in order.
func (c *Chain) lockOrdered() {
	for c.mu.RLock(); c.unordered; c.mu.RLock() {
		c.mu.RUnlock()
		c.mu.Lock()
		if c.unordered {
			slices.SortFunc(c.ordered, func(a, b *lineage) int { return bytes.Compare(a.address(), b.address()) })
		}
		c.unordered = false
		c.mu.Unlock()
	}
}

func (l *lineage) address() []byte { return l.versions[0].Address[:] }

// watch returns the slots from now on. The channel is closed on a reset, or when its reader falls behind.
func (c *Chain) watch() (slots chan *executed, stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	slots = make(chan *executed, 4096)
	c.watchers[slots] = true
	return slots, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watchers, slots)
	}
}

func (c *Chain) dismiss(watcher chan *executed) {
	delete(c.watchers, watcher)
	close(watcher)
}
