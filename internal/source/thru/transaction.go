package thru

import (
	"bytes"
	"encoding/binary"
	"slices"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

// A transaction is one call of one program.
type transaction struct {
	slot, offset int64
	signature    []byte
	fee          uint64
	// accounts holds the addresses that instruction data names by index, end to end: the fee payer, the program,
	// the writable accounts and the read-only ones. It is nil while the call is unknown.
	accounts []byte
	data     []byte

	vmError           int32
	result, errorCode uint64
}

func (t transaction) height() int64 { return t.slot }

func (t transaction) size() int { return 16 + len(t.signature) + len(t.accounts) + len(t.data) }

func (t transaction) failed() bool { return t.vmError != 0 || t.result != 0 }

func (t transaction) program() []byte { return t.accounts[abi.AddressSize : 2*abi.AddressSize] }

// listedTransaction leaves the call unknown unless the body has one of the three forms that Thru's clients expect.
func listedTransaction(m *pb.Transaction) transaction {
	header, result, body := m.GetHeader(), m.GetExecutionResult(), m.GetBody()
	t := transaction{
		slot: signed(m.GetSlot()), offset: int64(m.GetBlockOffset()), signature: m.GetSignature().GetValue(), fee: header.GetFee(),
		vmError: result.GetVmError(), result: result.GetExecutionResult(), errorCode: result.GetUserErrorCode(),
	}
	parties := slices.Concat(header.GetFeePayerPubkey().GetValue(), header.GetProgramPubkey().GetValue())
	if header.GetVersion() == 0 || len(parties) != 2*abi.AddressSize {
		return t
	}
	if bytes.HasPrefix(body[min(wireAccountsAt, len(body)):], parties) && t.readWire(body) {
		return t
	}
	var others []byte
	for _, key := range slices.Concat(result.GetReadwriteAccounts(), result.GetReadonlyAccounts()) {
		others = append(others, key.GetValue()...)
	}
	count, size := int(header.GetReadwriteAccountsCount()+header.GetReadonlyAccountsCount()), int(header.GetInstructionDataSize())
	switch {
	case len(others) != count*abi.AddressSize:
	case bytes.HasPrefix(body, others) && len(body) >= len(others)+size:
		t.accounts, t.data = append(parties, others...), body[len(others):len(others)+size]
	case len(body) == size:
		t.accounts, t.data = append(parties, others...), body
	}
	return t
}

// wireAccountsAt is where the fee payer stands in a transaction's wire form. The other accounts and the data follow it.
const wireAccountsAt = 48

// readWire takes the call from a transaction's wire form, and reports whether that is what it was given.
func (t *transaction) readWire(wire []byte) bool {
	const version, writableAt, readOnlyAt, sizeAt, feeAt = 1, 2, 4, 6, 16
	if len(wire) < wireAccountsAt || wire[0] != version {
		return false
	}
	u16 := func(at int) int { return int(binary.LittleEndian.Uint16(wire[at:])) }
	dataAt := wireAccountsAt + (2+u16(writableAt)+u16(readOnlyAt))*abi.AddressSize
	end := dataAt + u16(sizeAt)
	if len(wire) < end {
		return false
	}
	t.fee, t.accounts, t.data = binary.LittleEndian.Uint64(wire[feeAt:]), wire[wireAccountsAt:dataAt], wire[dataAt:end]
	return true
}

// A raw transaction is this, then as varints the fee, the VM's error, the result and the program's
// error code, then with their lengths the signature and the accounts, and last the instruction data.
const transactionForm = 0

func (t transaction) encode() []byte {
	b := make([]byte, 0, t.size())
	for _, n := range [...]uint64{transactionForm, t.fee, uint64(uint32(t.vmError)), t.result, t.errorCode} {
		b = binary.AppendUvarint(b, n)
	}
	for _, part := range [...][]byte{t.signature, t.accounts} {
		b = append(binary.AppendUvarint(b, uint64(len(part))), part...)
	}
	return append(b, t.data...)
}

func storedTransaction(raw source.Raw) (transaction, error) {
	r := reader{rest: raw.Data}
	form := r.number()
	t := transaction{fee: r.number(), vmError: int32(r.number()), result: r.number(), errorCode: r.number(), signature: r.bytes(), accounts: r.bytes()}
	t.data = r.rest
	if form != transactionForm || len(t.signature) != abi.SignatureSize || len(t.accounts) < 2*abi.AddressSize || len(t.accounts)%abi.AddressSize != 0 {
		return transaction{}, errDamaged
	}
	return t, r.err
}
