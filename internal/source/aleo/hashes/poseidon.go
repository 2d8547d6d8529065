package hashes

import (
	"math/big"
	"slices"
	"sync"

	"github.com/consensys/gnark-crypto/ecc/bls12-377/fr"
)

// The shape of Aleo's Poseidon with a rate of 4.
const (
	stateWidth    = 5
	fullRounds    = 8
	partialRounds = 31
	exponent      = 17
)

type state [stateWidth]fr.Element

type poseidon struct {
	roundConstants [fullRounds + partialRounds]state
	matrix         [stateWidth]state
}

// poseidon4 draws the constants as the Poseidon paper does.
var poseidon4 = sync.OnceValue(func() *poseidon {
	p, random := &poseidon{}, newGrain()
	for round := range p.roundConstants {
		for i := range stateWidth {
			constant := random.draw()
			for constant.Cmp(fr.Modulus()) >= 0 {
				constant = random.draw()
			}
			p.roundConstants[round][i].SetBigInt(constant)
		}
	}
	var seeds [2 * stateWidth]fr.Element
	for i := range seeds {
		seeds[i].SetBigInt(random.draw())
	}
	for i := range stateWidth {
		for j := range stateWidth {
			entry := &p.matrix[i][j]
			entry.Add(&seeds[i], &seeds[stateWidth+j]).Inverse(entry)
		}
	}
	return p
})

func (p *poseidon) permute(s state) state {
	for round, constants := range p.roundConstants {
		partial := round >= fullRounds/2 && round < fullRounds/2+partialRounds
		for i := range s {
			s[i].Add(&s[i], &constants[i])
			if i == 0 || !partial {
				s[i].Exp(s[i], big.NewInt(exponent))
			}
		}
		var mixed state
		for i, row := range p.matrix {
			for j := range row {
				mixed[i].Add(&mixed[i], new(fr.Element).Mul(&row[j], &s[j]))
			}
		}
		s = mixed
	}
	return s
}

// A grain is the Grain shift register of 80 bits, oldest first.
type grain struct{ bits []uint }

func newGrain() *grain {
	g := &grain{}
	const primeField, powerSBox = 1, 0
	for _, seed := range []struct{ number, width uint }{
		{primeField, 2}, {powerSBox, 4}, {FieldBits, 12}, {stateWidth, 12}, {fullRounds, 10}, {partialRounds, 10},
	} {
		for i := range seed.width {
			g.bits = append(g.bits, seed.number>>(seed.width-1-i)&1)
		}
	}
	g.bits = append(g.bits, slices.Repeat([]uint{1}, 30)...)
	for range 160 {
		g.step()
	}
	return g
}

func (g *grain) step() uint {
	bit := g.bits[0] ^ g.bits[13] ^ g.bits[23] ^ g.bits[38] ^ g.bits[51] ^ g.bits[62]
	g.bits = append(g.bits[1:], bit)
	return bit
}

// draw takes steps in pairs, and keeps the second bit of each pair whose first is set.
func (g *grain) draw() *big.Int {
	n := new(big.Int)
	for kept := 0; kept < FieldBits; {
		keep, bit := g.step(), g.step()
		if keep == 1 {
			kept++
			n.SetBit(n, FieldBits-kept, bit)
		}
	}
	return n
}
