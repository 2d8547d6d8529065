package hashes

import (
	"math/big"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-377/fr"
	edwards "github.com/consensys/gnark-crypto/ecc/bls12-377/twistededwards"
)

// ProgramAddress returns the x of the point that is a program's address. The name comes without ".aleo".
func ProgramAddress(name string) *big.Int {
	const inputs = 2
	s := poseidon4().permute(state{1: *textElement("AleoPoseidon4"), 2: fr.NewElement(inputs)})
	s[1].Add(&s[1], textElement(name))
	s[2].Add(&s[2], textElement("aleo"))
	s = poseidon4().permute(s)
	return new(edwards.PointAffine).Add(elligator(&s[1]), elligator(&s[2])).X.BigInt(new(big.Int))
}

// textElement reads a text's bytes as a little-endian number.
func textElement(text string) *fr.Element {
	bytes := []byte(text)
	slices.Reverse(bytes)
	return new(fr.Element).SetBytes(bytes)
}

// elligator maps t to the prime-order subgroup by Elligator 2, through the curve y² = x³ + a·x² + x/b².
func elligator(t *fr.Element) *edwards.PointAffine {
	const cofactor = 4
	one, a, d := integer(1), integer(1510), integer(3021)
	b := div(integer(-4), add(d, one))
	ySquared := func(x *fr.Element) *fr.Element { return add(mul(mul(x, x), add(x, a)), div(x, mul(b, b))) }

	x, wantOdd := div(neg(a), add(one, mul(d, mul(t, t)))), true
	if ySquared(x).Legendre() < 0 {
		x, wantOdd = neg(add(x, a)), false
	}
	y := new(fr.Element).Sqrt(ySquared(x))
	isOdd := y.Bits()[0]&1 == 1
	if isOdd != wantOdd {
		y = neg(y)
	}
	point := &edwards.PointAffine{X: *div(x, y), Y: *div(add(mul(b, x), neg(one)), add(mul(b, x), one))}
	return point.ScalarMultiplication(point, big.NewInt(cofactor))
}

func integer(n int64) *fr.Element      { return new(fr.Element).SetInt64(n) }
func neg(x *fr.Element) *fr.Element    { return new(fr.Element).Neg(x) }
func add(x, y *fr.Element) *fr.Element { return new(fr.Element).Add(x, y) }
func mul(x, y *fr.Element) *fr.Element { return new(fr.Element).Mul(x, y) }
func div(x, y *fr.Element) *fr.Element { return new(fr.Element).Div(x, y) }
