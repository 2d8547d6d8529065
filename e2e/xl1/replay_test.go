package xl1_test

import (
	"crypto/sha256"
	"fmt"
	"math/big"
	"strings"
)

// This file states the rules of the examples xl1-token, xl1-names and xl1-poll again, in Go.

// A payload is what any of the three applications may be sent.
type payload struct {
	Schema string `json:"schema"`
	// Nonce keeps equal payloads apart, so that withholding one body withholds no other.
	Nonce      int    `json:"nonce"`
	Ticker     string `json:"ticker,omitzero"`
	Cap        string `json:"cap,omitzero"`
	Amount     string `json:"amount,omitzero"`
	To         string `json:"to,omitzero"`
	Name       string `json:"name,omitzero"`
	Poll       string `json:"poll,omitzero"`
	Action     string `json:"action,omitzero"`
	Commitment string `json:"commitment,omitzero"`
	Choice     string `json:"choice,omitzero"`
	Salt       string `json:"salt,omitzero"`
}

// An event is a payload on the chain.
type event struct {
	payload
	sender string
	height int
}

// A replay is the state of one application. Its apply returns why it rejects an event, or "".
type replay interface {
	apply(e event) (rejection string)
	rows() []string
}

type token struct {
	issuer      string
	cap, supply *big.Int
}

type ledger struct {
	anyoneMints bool
	tokens      map[string]*token
	balances    map[[2]string]*big.Int
}

func newLedger(changed bool) replay {
	return &ledger{anyoneMints: changed, tokens: map[string]*token{}, balances: map[[2]string]*big.Int{}}
}

func (l *ledger) apply(e event) string {
	t := l.tokens[e.Ticker]
	amount, _ := new(big.Int).SetString(e.Amount+e.Cap, 10)
	if amount == nil || amount.Sign() <= 0 {
		return "" // the stream's JSON Schema keeps the payload from the rules
	}
	switch strings.TrimPrefix(e.Schema, "com.example.token.") {
	case "issue":
		if t != nil {
			return "the ticker is taken"
		}
		l.tokens[e.Ticker] = &token{issuer: e.sender, cap: amount, supply: new(big.Int)}
	case "mint":
		switch {
		case t == nil:
			return "no such token"
		case t.issuer != e.sender && !l.anyoneMints:
			return "not the issuer"
		case new(big.Int).Add(t.supply, amount).Cmp(t.cap) > 0:
			return "over the cap"
		}
		t.supply.Add(t.supply, amount)
		l.credit(e.To, e.Ticker, amount)
	case "send":
		held := l.balances[[2]string{e.sender, e.Ticker}]
		if held == nil || held.Cmp(amount) < 0 {
			return "overdraft"
		}
		held.Sub(held, amount)
		l.credit(e.To, e.Ticker, amount)
	}
	return ""
}

func (l *ledger) credit(holder, ticker string, amount *big.Int) {
	account := [2]string{holder, ticker}
	if l.balances[account] == nil {
		l.balances[account] = new(big.Int)
	}
	l.balances[account].Add(l.balances[account], amount)
}

func (l *ledger) rows() (rows []string) {
	for ticker, t := range l.tokens {
		rows = append(rows, fmt.Sprintf("%s|%s|%d|%d", ticker, t.issuer, t.cap, t.supply))
	}
	for account, balance := range l.balances {
		rows = append(rows, fmt.Sprintf("%s|%s|%d", account[0], account[1], balance))
	}
	return rows
}

type registry struct {
	heedsCase bool
	owners    map[string]string
	heights   map[string]int
}

func newRegistry(changed bool) replay {
	return &registry{heedsCase: changed, owners: map[string]string{}, heights: map[string]int{}}
}

func (r *registry) apply(e event) string {
	name := e.Name
	if !r.heedsCase {
		name = strings.ToLower(name)
	}
	switch e.Schema {
	case "com.example.name.claim":
		if r.owners[name] != "" {
			return "the name is taken"
		}
		r.owners[name] = e.sender
		r.heights[name] = e.height
	case "com.example.name.handover":
		if r.owners[name] != e.sender {
			return "not the owner"
		}
		r.owners[name] = e.To
	}
	return ""
}

func (r *registry) rows() (rows []string) {
	for name, owner := range r.owners {
		rows = append(rows, fmt.Sprintf("%s|%s|%d", name, owner, r.heights[name]))
	}
	return rows
}

type poll struct {
	chair                string
	closed               bool
	commitments, choices map[string]string
}

type voting struct {
	anyoneCloses bool
	polls        map[string]*poll
}

func newVoting(changed bool) replay { return &voting{anyoneCloses: changed, polls: map[string]*poll{}} }

func commitment(poll, voter, choice, salt string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join([]string{poll, voter, choice, salt}, ":"))))
}

func (v *voting) apply(e event) string {
	p := v.polls[e.Poll]
	switch {
	case e.Schema != "com.example.poll":
	case e.Action == "open" && p != nil:
		return "the poll exists"
	case e.Action == "open":
		v.polls[e.Poll] = &poll{chair: e.sender, commitments: map[string]string{}, choices: map[string]string{}}
	case p == nil:
		return "no such poll"
	case e.Action == "commit" && p.closed:
		return "the poll is closed"
	case e.Action == "commit":
		p.commitments[e.sender] = e.Commitment
	case e.Action == "close" && e.sender != p.chair && !v.anyoneCloses:
		return "not the chair"
	case e.Action == "close":
		p.closed = true
	case !p.closed:
		return "the poll is still open"
	case p.commitments[e.sender] != commitment(e.Poll, e.sender, e.Choice, e.Salt):
		return "no such commitment"
	default:
		p.choices[e.sender] = e.Choice
	}
	return ""
}

func (v *voting) rows() (rows []string) {
	for name, p := range v.polls {
		rows = append(rows, fmt.Sprintf("%s|%s|%t", name, p.chair, p.closed))
		votes := map[string]int{}
		for voter, commitment := range p.commitments {
			rows = append(rows, fmt.Sprintf("%s|%s|%s|%s", name, voter, commitment, p.choices[voter]))
		}
		for _, choice := range p.choices {
			votes[choice]++
		}
		for choice, count := range votes {
			rows = append(rows, fmt.Sprintf("%s|%s|%d", name, choice, count))
		}
	}
	return rows
}
