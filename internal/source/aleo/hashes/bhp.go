package hashes

import (
	"math/big"
	"slices"
	"sync"

	"github.com/consensys/gnark-crypto/ecc/bls12-377/fr"
	edwards "github.com/consensys/gnark-crypto/ecc/bls12-377/twistededwards"
)

// BHP256 is the Bowe-Hopwood-Pedersen hash that programs use for keys. It returns a point's x.
func BHP256(input Bits) *big.Int { return bhp256().hash(input) }

// BHP1024 is the hash that blocks use to name mappings, keys and values.
func BHP1024(input Bits) *big.Int { return bhp1024().hash(input) }

// The generators are constants of the protocol, as x and y. Go's BLAKE2 lacks the personalisation that derives them.
var (
	bhp256 = sync.OnceValue(func() *bhp {
		return newBHP("AleoBHP256", 57, [][2]string{
			{"8082350955820896452846401243379720989747348587860352246988289609686025280006", "7885506312503813475227914035091085948313055704345407416085164686572307133406"},
			{"503860365833635571553192051753349622725034540460513567811187671032975340031", "2543270746278195252589532521419001192773588610491879647125277263209637404887"},
			{"3896587747058556758510293761876291019527256770626006058775506137594987941115", "1177603335020262534608508052978760996574562277292416131280373678170204363101"},
		})
	})
	bhp1024 = sync.OnceValue(func() *bhp {
		return newBHP("AleoBHP1024", 54, [][2]string{
			{"229990669822893910552997096038343266001822502853367381003784857039183359535", "2810937097567855299057560579085092129725867339759446509518715146226548461334"},
			{"3230813914762363059674949614013856654995188086131838018170742148241238229110", "6954187487020742881064196218405828377020384811726126438155076338207083567389"},
			{"1643449784493313409627918068536383113904712104795581443068120970151895241577", "1935904626916602746986454062331606993680082493083128475057253110246430014198"},
			{"5665513556764427285384899005619641254822648528793037916473696679654427826465", "2364240792860148210516144723988356291304781245684931049988424844911737652874"},
			{"8097364094366522542470081877538691916167822343174139295026197718369685206790", "7690159491941638568143113913403993627533594388792757300513330998058636663351"},
			{"7113757936815734495491506722281191922587602512892000960822190621799864500687", "2326132550105850824847394761723864475103812093477827800920929875437514717174"},
			{"6273941502928172511217511982497311927153399028907899390943880932323427150013", "7633693558052762108498606172146678806753381109831264560584640925196355113745"},
			{"2692031862408794714178836932730091018135912513954756935158870632373172622876", "2627987742602786443101820665730985360252771423178721869435041694519742143523"},
		})
	})
)

const (
	chunkBits = 3
	// Each piece of the input follows a prefix: the domain and the input's length at first, and then the hash so far.
	prefixBits = FieldBits - 1
	lengthBits = 64
)

type bhp struct {
	domain Bits
	// points holds, for each chunk of a piece, the point that each of its values stands for.
	points [][1 << chunkBits]edwards.PointExtended
}

func newBHP(domain string, chunksPerGenerator int, generators [][2]string) *bhp {
	h := &bhp{domain: Bits{}.AppendText(domain).PadTo(prefixBits - lengthBits)}
	slices.Reverse(h.domain)
	for _, generator := range generators {
		var base edwards.PointExtended
		base.FromAffine(&edwards.PointAffine{X: decimal(generator[0]), Y: decimal(generator[1])})
		for range chunksPerGenerator {
			// The two low bits of a chunk choose a multiple from 1 to 4, and the third its sign.
			const negative = 4
			var points [1 << chunkBits]edwards.PointExtended
			multiple := base
			for i := range negative {
				points[i] = multiple
				points[i+negative].Neg(&multiple)
				multiple.Add(&multiple, &base)
			}
			h.points = append(h.points, points)
			base.ScalarMultiplication(&base, big.NewInt(16))
		}
	}
	return h
}

func decimal(digits string) fr.Element {
	var element fr.Element
	if _, err := element.SetString(digits); err != nil {
		panic(err) // only constants come here
	}
	return element
}

func (h *bhp) hash(input Bits) *big.Int {
	prefix := slices.Clone(h.domain).AppendSize(len(input), lengthBits)
	x := new(big.Int)
	for piece := range slices.Chunk(input, chunkBits*len(h.points)-prefixBits) {
		x = h.sum(append(prefix, piece...))
		prefix = Bits{}.AppendNumber(x, prefixBits)
	}
	return x
}

func (h *bhp) sum(bits Bits) *big.Int {
	sum := edwards.PointExtended{Y: fr.One(), Z: fr.One()}
	for at := 0; at < len(bits); at += chunkBits {
		chunk := 0
		for i, set := range bits[at:min(at+chunkBits, len(bits))] {
			if set {
				chunk |= 1 << i
			}
		}
		sum.Add(&sum, &h.points[at/chunkBits][chunk])
	}
	return new(edwards.PointAffine).FromExtended(&sum).X.BigInt(new(big.Int))
}
