package thru

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
)

// Fee is what every transaction pays.
const Fee = 1

// A Call is the instruction that a transaction sends to a program.
type Call struct {
	Program            Key
	Writable, ReadOnly []Key
	Data               []byte
	// ErrorCode, unless 0, is the code with which the program reverted.
	ErrorCode uint64
}

// A Body is the form of a listed transaction's body.
type Body int

// Thru's clients disagree on which of these a node sends.
const (
	WireBody Body = iota
	// HeadlessBody is the wire form without its header and signature.
	HeadlessBody
	// DataBody is the instruction data alone.
	DataBody
	NoBody
)

// sent is a call, and its place on the chain.
type sent struct {
	*Call
	slot      uint64
	offset    uint32
	signature []byte
}

func (t *sent) headless() (b []byte) {
	for _, key := range slices.Concat(t.Writable, t.ReadOnly) {
		b = append(b, key[:]...)
	}
	return append(b, t.Data...)
}

func (t *sent) wire() []byte {
	head, little := make([]byte, 48), binary.LittleEndian
	head[0] = 1
	little.PutUint16(head[2:], uint16(len(t.Writable)))
	little.PutUint16(head[4:], uint16(len(t.ReadOnly)))
	little.PutUint16(head[6:], uint16(len(t.Data)))
	little.PutUint64(head[16:], Fee)
	return slices.Concat(head, FeePayer[:], t.Program[:], t.headless(), t.signature)
}

func pubkeys(keys []Key) (messages []*pb.Pubkey) {
	for _, key := range keys {
		messages = append(messages, &pb.Pubkey{Value: key[:]})
	}
	return messages
}

func (t *sent) message(s Switches) *pb.Transaction {
	const reverted = -765
	result := &pb.TransactionExecutionResult{UserErrorCode: t.ErrorCode, ReadwriteAccounts: pubkeys(t.Writable), ReadonlyAccounts: pubkeys(t.ReadOnly)}
	if t.ErrorCode != 0 {
		result.VmError = reverted
	}
	m := &pb.Transaction{Signature: &pb.Signature{Value: t.signature}, Slot: t.slot, BlockOffset: t.offset, ExecutionResult: result}
	if s.LostHeaders && t.slot%3 == 0 {
		return m
	}
	m.Header = &pb.TransactionHeader{
		Version: 1, ReadwriteAccountsCount: uint32(len(t.Writable)), ReadonlyAccountsCount: uint32(len(t.ReadOnly)), InstructionDataSize: uint32(len(t.Data)),
		Fee: Fee, FeePayerPubkey: &pb.Pubkey{Value: FeePayer[:]}, ProgramPubkey: &pb.Pubkey{Value: t.Program[:]},
	}
	switch s.Body {
	case WireBody:
		m.Body = t.wire()
	case HeadlessBody:
		m.Body = t.headless()
	case DataBody:
		m.Body = t.Data
	}
	return m
}

var transactionFilters = dialect[*pb.Transaction]{
	numbers: map[string]func(*pb.Transaction) uint64{
		"transaction.slot":           (*pb.Transaction).GetSlot,
		"transaction.block_offset":   func(t *pb.Transaction) uint64 { return uint64(t.BlockOffset) },
		"transaction.header.version": func(t *pb.Transaction) uint64 { return uint64(t.Header.GetVersion()) },
		"transaction.header.fee":     func(t *pb.Transaction) uint64 { return t.Header.GetFee() },
	},
	bytes: map[string]func(*pb.Transaction) []byte{
		"transaction.header.program_pubkey.value":   func(t *pb.Transaction) []byte { return t.Header.GetProgramPubkey().GetValue() },
		"transaction.header.fee_payer_pubkey.value": func(t *pb.Transaction) []byte { return t.Header.GetFeePayerPubkey().GetValue() },
	},
	params:   []string{"slot", "u64", "pubkey"},
	sortedBy: "transaction.slot",
}

// ListTransactions implements the node's API.
func (n *Node) ListTransactions(_ context.Context, request *pb.ListTransactionsRequest) (*pb.ListTransactionsResponse, error) {
	s, c := n.now(), n.chain
	c.mu.RLock()
	defer c.mu.RUnlock()
	l := listing[*pb.Transaction]{dialect: transactionFilters, item: func(i int) *pb.Transaction { return c.calls[i].message(s) }, key: position, descends: true}
	l.lo, l.hi = between(c.calls, func(t *sent) uint64 { return t.slot }, s.Expired, c.stored(s))
	transactions, page, err := l.page(request.GetFilter(), request.GetPage(), s)
	return &pb.ListTransactionsResponse{Transactions: transactions, Page: page}, err
}

// GetRawTransaction implements the node's API.
func (n *Node) GetRawTransaction(_ context.Context, request *pb.GetRawTransactionRequest) (*pb.RawTransaction, error) {
	n.chain.mu.RLock()
	defer n.chain.mu.RUnlock()
	for _, t := range n.chain.calls {
		if bytes.Equal(t.signature, request.GetSignature().GetValue()) {
			return &pb.RawTransaction{RawTransaction: t.wire()}, nil
		}
	}
	return nil, status.Error(codes.NotFound, "no such transaction")
}
