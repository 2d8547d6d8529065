package abi

import (
	"encoding/base64"
	"fmt"

	"github.com/indexerd/indexerd/internal/value"
)

// The sizes of keys and signatures, as bytes and as text.
const (
	AddressSize     = 32
	SignatureSize   = 64
	AddressLength   = 46
	SignatureLength = 90
)

// AsAddress is the form of 32 bytes that are an address.
var AsAddress = value.Spelling(AppendAddress)

// AppendAddress spells 32 bytes as ta…, with their checksum.
func AppendAddress(text, key []byte) []byte {
	var checked [AddressSize + 1]byte
	copy(checked[:], key)
	checked[AddressSize] = byte(sum(key))
	return base64.RawURLEncoding.AppendEncode(append(text, "ta"...), checked[:])
}

// AppendSignature spells 64 bytes as ts…, with their checksum.
func AppendSignature(text, signature []byte) []byte {
	var checked [SignatureSize + 2]byte
	copy(checked[:], signature)
	total := sum(signature)
	checked[SignatureSize], checked[SignatureSize+1] = byte(total>>8), byte(total)
	return base64.RawURLEncoding.AppendEncode(append(text, "ts"...), checked[:])
}

// Address is AppendAddress for a string of its own.
func Address(key []byte) string { return string(AppendAddress(make([]byte, 0, AddressLength), key)) }

// ParseAddress is the inverse of Address.
func ParseAddress(text string) ([]byte, error) {
	if len(text) != AddressLength || text[:2] != "ta" {
		return nil, fmt.Errorf("%.60q is not a Thru address, which is ta and 44 more characters", text)
	}
	checked, err := base64.RawURLEncoding.DecodeString(text[2:])
	if err != nil || len(checked) < AddressSize || Address(checked[:AddressSize]) != text {
		return nil, fmt.Errorf("the address %q fails its checksum; copy it again, keeping its letter case", text)
	}
	return checked[:AddressSize:AddressSize], nil
}

func sum(bytes []byte) (total uint) {
	for _, b := range bytes {
		total += uint(b)
	}
	return total
}
