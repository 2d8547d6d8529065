package xl1_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/e2e/xl1/devnet"
	sim "github.com/indexerd/indexerd/internal/sim/xl1"
)

// A transaction is spelled as the real node's Submit takes it.
type transaction struct {
	Signer   int       `json:"signer"`
	Payloads []payload `json:"offChain"`
	Withhold bool      `json:"withhold"`

	height int
}

// A miner puts some transactions on a chain together. It returns them in the chain's order, with their heights.
type miner func(together ...*transaction) []*transaction

// minerOf reads the order from the node's own headers.
func minerOf(t *testing.T, node *devnet.Node) miner {
	return func(together ...*transaction) (mined []*transaction) {
		hashes := node.Submit(t, spell(t, together))
		for _, header := range node.Headers(t) {
			for _, hash := range header.Hashes {
				if at := slices.Index(hashes, hash); at >= 0 {
					together[at].height = header.Number
					mined = append(mined, together[at])
				}
			}
		}
		if len(mined) != len(together) {
			t.Fatalf("the chain has %d of %d transactions", len(mined), len(together))
		}
		return mined
	}
}

// simulatedMiner is for a chain of one block.
func simulatedMiner(t *testing.T, node *sim.Node) miner {
	height := 0
	return func(together ...*transaction) []*transaction {
		height++
		var block []sim.Transaction
		for _, tx := range together {
			tx.height = height
			var bodies []string
			for _, p := range tx.Payloads {
				bodies = append(bodies, spell(t, p))
			}
			if tx.Withhold {
				block = append(block, sim.Transaction{From: signers[tx.Signer-1], Withheld: bodies})
			} else {
				block = append(block, sim.Transaction{From: signers[tx.Signer-1], OffChain: bodies})
			}
		}
		node.Mine(block...)
		return together
	}
}

func spell(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// An appChain sends the applications' payloads to a node, and remembers them.
type appChain struct {
	t      *testing.T
	mine   miner
	lake   *sim.Node
	random *rand.Rand
	// blocks is how many random ones a round has, and payloads how many each signer sends in each of those.
	blocks, payloads int

	mined []*transaction
	// rounds counts the calls of play, and nonce the payloads.
	rounds, nonce int
}

// play has signer 1 take a ticker, a name and a poll in a transaction whose bodies are withheld. Signer 2 then takes the same ones.
func (c *appChain) play() (withheld *transaction) {
	c.rounds++
	withheld = c.transaction(1, c.opening(1))
	withheld.Withhold = true
	c.mined = append(c.mined, c.mine(withheld)...)
	c.mined = append(c.mined, c.mine(c.transaction(2, c.opening(2)))...)
	if c.rounds == 1 {
		c.mined = append(c.mined, c.mine(c.transaction(3, trespasses()))...)
	}
	c.playAtRandom()
	return withheld
}

func (c *appChain) playAtRandom() {
	for range c.blocks {
		var together []*transaction
		for signer := 1; signer <= len(signers); signer++ {
			var payloads []payload
			for range c.payloads {
				payloads = append(payloads, c.randomPayload(signer))
			}
			together = append(together, c.transaction(signer, payloads))
		}
		c.mined = append(c.mined, c.mine(together...)...)
	}
}

func (c *appChain) transaction(signer int, payloads []payload) *transaction {
	for i := range payloads {
		c.nonce++
		payloads[i].Nonce = c.nonce
	}
	return &transaction{Signer: signer, Payloads: payloads}
}

// huge makes amounts that neither a float nor a bigint could hold.
const huge = "000000000000000000001"

func ticker(round int) string { return string(rune('A' + round)) }

func (c *appChain) opening(signer int) []payload {
	poll := fmt.Sprint("poll", c.rounds)
	return []payload{
		{Schema: "com.example.token.issue", Ticker: ticker(c.rounds), Cap: "400" + huge},
		{Schema: "com.example.token.mint", Ticker: ticker(c.rounds), To: signers[signer-1], Amount: "100" + huge},
		{Schema: "com.example.token.issue", Ticker: "QUIET", Cap: "10"},
		{Schema: "com.example.name.claim", Name: fmt.Sprint("first", c.rounds)},
		{Schema: "com.example.poll", Poll: "quiet", Action: "open"},
		{Schema: "com.example.poll", Poll: poll, Action: "open"},
		ballot(poll, signer, "commit", "yes"),
	}
}

// trespasses break every rule that the opening does not, with a token, names and polls that no random payload touches.
func trespasses() []payload {
	return []payload{
		{Schema: "com.example.token.mint", Ticker: "QUIET", To: signers[2], Amount: "1"},
		{Schema: "com.example.token.mint", Ticker: "OWN", To: signers[2], Amount: "1"},
		{Schema: "com.example.token.issue", Ticker: "OWN", Cap: "10"},
		{Schema: "com.example.token.mint", Ticker: "OWN", To: signers[2], Amount: "10"},
		{Schema: "com.example.token.mint", Ticker: "OWN", To: signers[2], Amount: "1"},
		{Schema: "com.example.token.send", Ticker: "OWN", To: signers[0], Amount: "11"},
		{Schema: "com.example.token.send", Ticker: "OWN", To: signers[0], Amount: "-1"},
		{Schema: "com.example.name.claim", Name: "Own"},
		{Schema: "com.example.name.handover", Name: "unclaimed", To: signers[2]},
		{Schema: "com.example.poll", Poll: "quiet", Action: "close"},
		ballot("own", 3, "commit", "no"),
		{Schema: "com.example.poll", Poll: "own", Action: "open"},
		ballot("own", 3, "commit", "no"),
		ballot("own", 3, "reveal", "no"),
		{Schema: "com.example.poll", Poll: "own", Action: "close"},
		ballot("own", 3, "commit", "yes"),
		ballot("own", 3, "reveal", "yes"),
		ballot("own", 3, "reveal", "no"),
	}
}

func ballot(poll string, signer int, action, choice string) payload {
	const salt = "a salt of some length é"
	if action == "commit" {
		return payload{Schema: "com.example.poll", Poll: poll, Action: action, Commitment: commitment(poll, signers[signer-1], choice, salt)}
	}
	return payload{Schema: "com.example.poll", Poll: poll, Action: action, Choice: choice, Salt: salt}
}

func (c *appChain) randomPayload(signer int) payload {
	pick := func(choices ...string) string { return choices[c.random.IntN(len(choices))] }
	round := c.random.IntN(c.rounds + 1) // nothing was opened in round 0
	payment := payload{Ticker: ticker(round), To: pick(signers...), Amount: fmt.Sprint(c.random.IntN(70)-5, huge)}
	if payment.Amount[0] == '0' {
		payment.Amount = "0"
	}
	name := pick("ada", "Ada", "bo", "cy", fmt.Sprint("first", round))
	poll := fmt.Sprint("poll", round)
	switch kind := pick("mint", "mint", "send", "send", "claim", "handover", "commit", "reveal", "reveal", "close"); kind {
	case "mint", "send":
		payment.Schema = "com.example.token." + kind
		return payment
	case "claim":
		return payload{Schema: "com.example.name.claim", Name: name}
	case "handover":
		return payload{Schema: "com.example.name.handover", Name: name, To: pick(signers...)}
	case "close":
		return payload{Schema: "com.example.poll", Poll: poll, Action: kind}
	default:
		return ballot(poll, signer, kind, pick("yes", "no"))
	}
}

func (c *appChain) release(tx *transaction) {
	for _, p := range tx.Payloads {
		c.lake.Store(spell(c.t, p))
	}
	tx.Withhold = false
}

// events returns the payloads whose bodies the datalake has, in chain order.
func (c *appChain) events() (events []event) {
	for _, tx := range c.mined {
		for _, p := range tx.Payloads {
			if !tx.Withhold {
				events = append(events, event{payload: p, sender: signers[tx.Signer-1], height: tx.height})
			}
		}
	}
	return events
}
