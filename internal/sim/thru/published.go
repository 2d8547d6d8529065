package thru

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

// The programs that own published ABIs, on later networks and on those of release 0.3.7.
var (
	Manager       = parseKey("taABII8WXcPaPIt47cXjOBbyoBUGBDXznAMHorVMeok3mw")
	LegacyManager = parseKey("taAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACrG7")
)

func parseKey(text string) Key {
	key, err := abi.ParseAddress(text)
	if err != nil {
		panic(err)
	}
	return Key(key)
}

// Publish returns the meta account and the content account of a program's official ABI.
// With typed, the content begins with the byte that later managers put before the header.
func Publish(manager, program Key, text []byte, typed bool) (meta, content Account) {
	const official, metaType, contentType, final = 0, 1, 2, 1
	body := slices.Concat(program[:], make([]byte, 64))
	derive := func(suffix string) Key {
		seed := sha256.Sum256(slices.Concat([]byte{official}, body, []byte(suffix)))
		return sha256.Sum256(slices.Concat(manager[:], []byte{0}, seed[:]))
	}
	meta = Account{Address: derive(""), Owner: manager, Data: slices.Concat([]byte{metaType, official, 0, 0}, body)}
	header := slices.Concat(meta.Address[:], uint64s(1), []byte{final})
	header = binary.LittleEndian.AppendUint32(header, uint32(len(text)))
	if typed {
		header = slices.Insert(header, 0, contentType)
	}
	return meta, Account{Address: derive("_abi_account"), Owner: manager, Data: append(header, text...)}
}
