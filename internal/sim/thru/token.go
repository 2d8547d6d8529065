package thru

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	thrutoken "github.com/indexerd/indexerd/examples/thru-token"
)

// TokenProgram is the address of the generated chain's program.
const TokenProgram = "taTOKENKRgcl3vO0yVhftATDbXuhgWcfaaxv9xpEEdMdUE"

// OpeningBalance is what each token account holds in slot 0. All later changes are transfers.
const OpeningBalance = 1_000_000_000_000

// Options describe a generated chain with one token, and the node that serves it.
type Options struct {
	Seed uint64
	// Slots are generated at once, each with Events transfers among Accounts accounts.
	Slots, Events, Accounts int
	// Interval, unless 0, is the pause before each further slot.
	Interval time.Duration
	// SkipRate is the share of slots without a block.
	SkipRate float64
	// PublishABI puts the token's ABI on chain, as the node's generation does.
	PublishABI bool
	// Openings has slot 0 emit the events that open the mint and each account.
	Openings bool
	Switches
}

// Flags sets the defaults, and offers each option as a flag.
func (o *Options) Flags(flags *pflag.FlagSet) {
	flags.Uint64Var(&o.Seed, "seed", 1, "seed of the generated chain")
	flags.IntVar(&o.Slots, "slots", 2000, "slots of history")
	flags.IntVar(&o.Events, "events", 5, "transfers in each slot")
	flags.IntVar(&o.Accounts, "accounts", 200, "token accounts")
	flags.DurationVar(&o.Interval, "interval", SlotTime, "pause before each further slot; 0 for a chain that stands still")
	flags.Float64Var(&o.SkipRate, "skip-rate", 0, "share of slots without a block")
	flags.BoolVar(&o.PublishABI, "publish-abi", true, "put the token's ABI on chain")
	flags.BoolVar(&o.Openings, "openings", false, "emit the events that open the mint and each account")
	flags.BoolVar(&o.Legacy, "legacy", false, "serve the API, and publish the ABI, as release 0.3.7 does")
	flags.StringSliceVar(&o.Without, "without", nil, "`methods` that the node does not serve, such as BatchGetRawAccounts")
	flags.IntVar(&o.RateLimit, "rate-limit", 0, "requests a second that the node takes; the public endpoint takes 10")
	flags.BoolVar(&o.RetryAfter, "retry-after", false, "say in each refusal how long to wait")
	flags.IntVar(&o.Listings, "listings", Public.Listings, "account listings at once that ask for more than live accounts; 0 for any number")
	flags.BoolVar(&o.OverBudget, "over-budget", false, "refuse every such listing")
	flags.BoolVar(&o.LiveOnly, "live-only", false, "list live accounts, whichever are asked for")
	flags.Int64Var(&o.Lag, "lag", 0, "slots by which lists and reads trail the streams")
	flags.Int64Var(&o.Expired, "expired", 0, "first slots that the node no longer has")
	flags.DurationVar(&o.Latency, "latency", 0, "delay before each answer")
	flags.Float64Var(&o.FailRate, "fail-rate", 0, "share of requests that fail")
	flags.Float64Var(&o.CutRate, "cut-rate", 0, "chance that a stream fails before a message")
	flags.DurationVar(&o.SubscribeDelay, "subscribe-delay", 0, "time until a subscription has effect")
	flags.IntVar(&o.ShortPages, "short-pages", 0, "cut pages to this size")
	flags.BoolVar(&o.EmptyPages, "empty-pages", false, "send an empty page before each page")
}

// Serve generates a chain, and serves it until ctx ends.
func Serve(ctx context.Context, listener net.Listener, o Options) error {
	token, err := NewToken(o)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return NewNode(token.Chain, o.Switches).Serve(ctx, listener) })
	for ticks := time.Tick(o.Interval); ctx.Err() == nil; {
		select {
		case <-ticks:
			token.Grow(1)
		case <-ctx.Done():
		}
	}
	return group.Wait()
}

// A Token is a chain on which accounts pay each other, in the layouts of Thru's token program 0.1.0.
// Only one goroutine may grow it.
type Token struct {
	*Chain
	options       Options
	random        *rand.Rand
	program, mint Key
	holders       []holder
}

type holder struct {
	address, owner Key
	amount         uint64
}

// NewToken generates the slots of history. A chain that goes on growing has reached the present.
func NewToken(o Options) (*Token, error) {
	if o.Slots < 1 || o.Events < 0 || o.Accounts < 2 || o.Lag < 0 || o.Lag > keptSlots {
		return nil, fmt.Errorf("a chain needs at least 1 slot, 0 events and 2 accounts, and a lag from 0 to %d", keptSlots)
	}
	genesis := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	if o.Interval > 0 {
		genesis = time.Now().Truncate(SlotTime).Add(-time.Duration(o.Slots) * SlotTime)
	}
	// Block hashes come from block times, so the seed shows in those.
	genesis = genesis.Add(time.Duration(o.Seed%1000) * time.Microsecond)
	t := &Token{Chain: NewChain(genesis), options: o, random: rand.New(rand.NewPCG(o.Seed, 0)), program: parseKey(TokenProgram), mint: Named("mint")}
	opening := t.open()
	if o.PublishABI {
		published, err := t.publish()
		if err != nil {
			return nil, err
		}
		opening.Writes = append(opening.Writes, published...)
	}
	t.Add(append([]Tx{opening}, t.transfers()...)...)
	t.Grow(o.Slots - 1)
	return t, nil
}

// open creates the mint and every account.
func (t *Token) open() Tx {
	const decimals, ticker = 6, "\x04DEMO\x00\x00\x00\x00"
	authority, supply := Named("authority"), uint64s(OpeningBalance*uint64(t.options.Accounts))
	mint := slices.Concat([]byte{decimals}, supply, authority[:], authority[:], make([]byte, len(Key{})+1), []byte(ticker))
	tx := Tx{Writes: []Account{{Address: t.mint, Owner: t.program, Data: mint}}}
	for i := range t.options.Accounts {
		// An owner has two accounts.
		h := holder{Named(fmt.Sprint("account ", i)), Named(fmt.Sprint("owner ", i/2)), OpeningBalance}
		t.holders, tx.Writes = append(t.holders, h), append(tx.Writes, t.account(h))
	}
	if t.options.Openings {
		tx.Events = t.openings(decimals)
	}
	return tx
}

func (t *Token) openings(decimals byte) []Event {
	events := []Event{{Program: t.program, Payload: MintOpened(t.mint, decimals, "DEMO")}}
	for _, h := range t.holders {
		events = append(events, Event{Program: t.program, Payload: AccountOpened(h.address, h.owner, t.mint)})
	}
	return events
}

func (t *Token) publish() ([]Account, error) {
	text, err := thrutoken.Files.ReadFile("token.abi.yaml")
	if err != nil {
		return nil, err
	}
	manager := Manager
	if t.options.Legacy {
		manager = LegacyManager
	}
	meta, content := Publish(manager, t.program, text, !t.options.Legacy)
	return []Account{meta, content}, nil
}

// Grow lets slots pass.
func (t *Token) Grow(slots int) {
	for range slots {
		if t.random.Float64() < t.options.SkipRate {
			t.Skip(1)
		} else {
			t.Add(t.transfers()...)
		}
	}
}

func (t *Token) transfers() []Tx {
	txs := make([]Tx, t.options.Events)
	for i := range txs {
		n := len(t.holders)
		first := t.random.IntN(n)
		from, to := &t.holders[first], &t.holders[(first+1+t.random.IntN(n-1))%n]
		amount := min(1+t.random.Uint64N(1<<(10+t.random.IntN(22))), from.amount)
		from.amount, to.amount = from.amount-amount, to.amount+amount
		txs[i] = Tx{
			Call:   &Call{Program: t.program, Writable: []Key{from.address, to.address}, Data: TransferInstruction(2, 3, amount)},
			Events: []Event{{Program: t.program, Payload: Transfer(from.address, to.address, amount, from.amount, to.amount)}},
			Writes: []Account{t.account(*from), t.account(*to)},
		}
	}
	return txs
}

func (t *Token) account(h holder) Account {
	return Account{Address: h.address, Owner: t.program, Data: TokenAccount(t.mint, h.owner, h.amount)}
}

// MintOpened returns the payload of the event that creates a mint, whose ticker has at most 8 bytes.
func MintOpened(mint Key, decimals byte, ticker string) []byte {
	const tag, hasFreezeAuthority = 0, 0
	var (
		noAuthority Key
		padded      [8]byte
	)
	copy(padded[:], ticker)
	authority := Named("authority")
	return slices.Concat([]byte{tag}, mint[:], authority[:], noAuthority[:], uint64s(0), []byte{decimals, hasFreezeAuthority, byte(len(ticker))}, padded[:])
}

// AccountOpened returns the payload of the event that creates a token account.
func AccountOpened(account, owner, mint Key) []byte {
	const tag = 1
	return slices.Concat([]byte{tag}, account[:], owner[:], mint[:])
}

// Transfer returns the payload of a transfer event.
func Transfer(from, to Key, amount, fromAfter, toAfter uint64) []byte {
	const tag = 2
	return slices.Concat([]byte{tag}, from[:], to[:], uint64s(amount, fromAfter, toAfter))
}

// TransferInstruction returns the data of a transfer between two of its transaction's accounts.
func TransferInstruction(from, to uint16, amount uint64) []byte {
	const tag = 2
	little := binary.LittleEndian
	return little.AppendUint64(little.AppendUint16(little.AppendUint16([]byte{tag}, from), to), amount)
}

// TokenAccount returns the data of a token account that is not frozen.
func TokenAccount(mint, owner Key, amount uint64) []byte {
	return slices.Concat(mint[:], owner[:], uint64s(amount), []byte{0})
}

func uint64s(numbers ...uint64) (b []byte) {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	return b
}
