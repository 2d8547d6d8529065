package streams

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// errUnclear means that stored records do not show what the node would give, so that the node is asked for their heights.
var errUnclear = errors.New("the stored records are not conclusive")

// A copier answers a follower's requests for final events from other datasets, and asks the node for the addresses that those lack.
//
// A dataset keeps the hash of its last final height only, so most copied batches have neither a parent nor a seal.
// The donor's own seal, the voucher, is checked in their place: before the first copy, and wherever the node's batches join on.
type copier struct {
	*pipeline
	// listed is nil unless the feed has a list of addresses.
	listed *source.Children

	mu       sync.Mutex // guards the rest
	donors   []*donor
	accepted map[*donor]bool
	voucher  source.Seal
	// readers are by the addresses that they read.
	readers map[string]*readAhead
}

// findDonors returns the datasets that hold records which the table has yet to get.
func (p *pipeline) findDonors(ctx context.Context) ([]*donor, error) {
	d := p.dataset()
	stored, err := pg.Read(ctx, p.db.DB, "looking for stored records", func(ctx context.Context, tx *pg.Tx) ([]store.Donor, error) {
		return store.Donors(ctx, tx, p.stream.Config.Name, d.ID, d.Checkpoint.Height+1)
	})
	if err != nil {
		return nil, err
	}
	// A state stream looks for donors before it has identified its chain.
	if d.Chain != "" {
		stored = slices.DeleteFunc(stored, func(other store.Donor) bool { return !source.SameChain(other.Chain, d.Chain) })
	}
	return p.stream.donorsFor(ctx, p.db, p.feed, stored)
}

// copying runs a follower that copies what other datasets hold as it starts.
func (t *eventTable) copying(f *follower) worker {
	return func(ctx context.Context) error {
		voucher, err := t.feed.checkVoucher(ctx, t.db, t.dataset())
		if err != nil {
			return err
		}
		donors, err := t.findDonors(ctx)
		if err != nil {
			return err
		}
		t.copier = &copier{
			pipeline: t.pipeline,
			listed:   t.feed.listedAddresses(),
			donors:   donors,
			accepted: map[*donor]bool{},
			voucher:  voucher,
			readers:  map[string]*readAhead{},
		}
		return f.run(ctx)
	}
}

// renewDonors serves a table that is slower than the inputs of its lookups, and so has dropped out of their requests.
// If another stream has stored the very same records since, the node is not asked for those again.
func (f *follower) renewDonors(ctx context.Context, missing span) error {
	c, d := f.copier, f.dataset()
	mayCopy := f.lookups != nil && f.factory == nil && len(d.Seals) == 0
	if !mayCopy || missing.length() <= firstSpan || missing.from <= c.lastHeight() || f.pooled.isBookedAt(missing.from) {
		return nil
	}
	donors, err := f.findDonors(ctx)
	if err != nil {
		return err
	}
	donors = slices.DeleteFunc(donors, func(other *donor) bool { return !other.exact })
	if len(donors) == 0 {
		return nil
	}
	// A copy names no parent, and the chain may have been replaced while the table waited for its inputs.
	if _, err := f.feed.checkVoucher(ctx, f.db, d); err != nil {
		return err
	}
	if err := f.feed.mustNotBeForked(ctx, d.Final); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.accepted)
	c.setDonors(donors)
	return nil
}

// checkVoucher fails if a dataset stands in the middle of a copy, and the node no longer has the donor's chain.
func (f *Feed) checkVoucher(ctx context.Context, db *store.Store, d store.Dataset) (source.Seal, error) {
	voucher, err := db.Voucher(ctx, d.ID)
	if err != nil {
		return voucher, err
	}
	return voucher, f.mustNotBeForked(ctx, voucher)
}

// lastHeight returns the highest that any donor holds, or -1.
func (c *copier) lastHeight() int64 {
	if c == nil {
		return -1
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return lastHeightOf(c.donors)
}

func lastHeightOf(donors []*donor) int64 {
	last := int64(-1)
	for _, d := range donors {
		last = max(last, d.Final.Height)
	}
	return last
}

// setDonors also tells the pool above which height the table shares requests. The caller holds mu.
func (c *copier) setDonors(donors []*donor) {
	c.donors = donors
	c.pooled.setCopiesThrough(lastHeightOf(donors))
}

// fetch returns a prefix of a request. It leaves all that no donor helps with to askNode.
func (c *copier) fetch(ctx context.Context, request source.Request, askNode func(context.Context, source.Request) (source.Batch, error)) (source.Batch, error) {
	// A copy cannot show that it joins a checkpoint which may yet be undone.
	if c == nil || !request.Final || len(c.dataset().Seals) > 0 {
		return askNode(ctx, request)
	}
	for {
		plan, err := c.plan(ctx, request)
		if err != nil {
			return source.Batch{}, err
		}
		request.To = min(request.To, plan.to)
		if len(plan.shares) == 0 {
			return askNode(ctx, request)
		}
		batch, err := c.assemble(ctx, request, plan)
		switch {
		case errors.Is(err, errUnclear):
			return askNode(ctx, request)
		case !errors.Is(err, store.ErrDonorChanged):
			return batch, err
		}
	}
}

func (c *copier) wanted(request source.Request) *source.Children {
	if request.Children != nil {
		return request.Children
	}
	return c.listed
}

// plan divides a request among donors that are on the node's chain. It may reach further, unless the addresses are a factory's.
func (c *copier) plan(ctx context.Context, request source.Request) (division, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.donors = slices.DeleteFunc(c.donors, func(d *donor) bool { return d.Final.Height <= c.checkpoint().Height })
	heights := span{request.From, c.stream.end()}
	if request.Children != nil {
		heights.to = request.To
	}
	for len(c.donors) > 0 {
		plan := divide(c.donors, heights, c.wanted(request))
		unchecked := slices.IndexFunc(plan.shares, func(s share) bool { return !c.accepted[s.donor] })
		if unchecked < 0 {
			return plan, nil
		}
		if err := c.acceptOrDrop(ctx, plan.shares[unchecked].donor); err != nil {
			return plan, err
		}
	}
	return division{span: heights}, nil
}

// acceptOrDrop asks the node about a donor's seal. The caller holds mu.
func (c *copier) acceptOrDrop(ctx context.Context, d *donor) error {
	onChain, err := d.isOnChain(ctx, c.db, c.feed, c.dataset().Chain)
	if err != nil {
		return fmt.Errorf("checking the records of %s: %w", d.Stream, err)
	}
	if !onChain {
		c.drop(d)
		return nil
	}
	if d.Evidence.Hash != "" && (c.voucher.Hash == "" || d.Evidence.Height > c.voucher.Height) {
		c.voucher = d.Evidence
	}
	if err := c.writer.AcceptDonor(ctx, d.Donor, c.voucher); err != nil {
		return err
	}
	c.accepted[d] = true
	c.log.Info("copying stored records", "of", d.Stream, "through", d.Final.Height)
	return nil
}

// drop forgets a donor. The caller holds mu.
func (c *copier) drop(dropped *donor) {
	c.setDonors(slices.DeleteFunc(c.donors, func(d *donor) bool { return d == dropped }))
}

// assemble makes the batch that the node would give for a prefix of a plan.
func (c *copier) assemble(ctx context.Context, request source.Request, plan division) (source.Batch, error) {
	var records []source.Raw
	for _, s := range plan.shares {
		picked, err := c.read(ctx, s.donor, request)
		givesAll := s.exact && len(plan.shares) == 1
		if err == nil && !givesAll {
			picked.Records, err = c.pick(picked.Records, s, c.wanted(request))
		}
		if err != nil {
			return source.Batch{}, err
		}
		records = append(records, picked.Records...)
		request.To = picked.Seal.Height
	}
	batch := source.Batch{From: request.From, Seal: source.Seal{Height: request.To}}
	for _, s := range plan.shares {
		if s.Final.Height == request.To {
			batch.Seal = s.Final
		}
	}
	if len(plan.missing) > 0 {
		var err error
		batch, err = c.fetchMissing(ctx, request, plan)
		if err != nil {
			return source.Batch{}, err
		}
	}

	records = slices.DeleteFunc(records, func(r source.Raw) bool { return r.Height > batch.Seal.Height })
	records = append(records, batch.Records...)
	slices.SortFunc(records, func(a, b source.Raw) int { return a.Compare(b.Position) })
	batch.Records = slices.CompactFunc(records, func(a, b source.Raw) bool { return a.Position == b.Position })
	// A node that numbers its logs badly may have given two addresses one position.
	if len(batch.Records) < len(records) {
		return source.Batch{}, errUnclear
	}
	return batch, nil
}

// read returns a donor's records for a prefix of a request, and drops a donor that has changed.
func (c *copier) read(ctx context.Context, d *donor, request source.Request) (source.Batch, error) {
	batch, err := c.db.DonorEvents(ctx, d.Donor, request.From, request.To)
	if errors.Is(err, store.ErrDonorChanged) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.drop(d)
	}
	return batch, err
}

// pick returns those of a donor's records that belong to its share.
func (c *copier) pick(records []source.Raw, s share, wanted *source.Children) (picked []source.Raw, _ error) {
	picker := c.feed.Feed.(source.Picker)
	for _, record := range records {
		isPicked, err := picker.Picks(record)
		if err != nil {
			return nil, errUnclear
		}
		if isPicked && wanted != nil {
			address := picker.(source.Addressed).Address(record)
			isPicked = s.taken[address] && wanted.Has(address, record.Height)
		}
		if isPicked {
			picked = append(picked, record)
		}
	}
	return picked, nil
}

// fetchMissing asks the node for the addresses that a plan lacks.
func (c *copier) fetchMissing(ctx context.Context, request source.Request, plan division) (source.Batch, error) {
	if request.Children == nil {
		reader := c.readerOf(plan.missing)
		reader.forget(c.checkpoint().Height)
		return reader.fetch(ctx, span{request.From, request.To}, plan.to)
	}
	request.Children = subset(request.Children, plan.missing)
	batch, err := c.feed.Feed.(source.Fetcher).Fetch(ctx, request)
	if err != nil {
		return batch, err
	}
	return batch, batch.Validate(request, c.feed.Info)
}

func subset(children *source.Children, addresses []string) *source.Children {
	some := &source.Children{}
	for _, address := range addresses {
		since, _ := children.Since(address)
		some.Add(address, since)
	}
	return some
}

func (c *copier) readerOf(addresses []string) *readAhead {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := strings.Join(addresses, " ")
	if c.readers[key] == nil {
		c.readers[key] = &readAhead{fetcher: c.feed.Feed.(source.Addressed).Only(addresses), info: c.feed.Info}
	}
	return c.readers[key]
}

// checkJoins comes before pieces are committed. Where the node's answer follows a copy that has no hash, no link shows that both are of one chain.
func (c *copier) checkJoins(ctx context.Context, pieces []*piece) error {
	c.mu.Lock()
	voucher := c.voucher
	c.mu.Unlock()
	last := c.checkpoint()
	for _, p := range pieces {
		beginsAnswer := p.parent != "" || p.seal.Hash != "" && !c.feed.Info.Linked
		if last.Hash == "" && beginsAnswer {
			return c.feed.mustNotBeForked(ctx, voucher)
		}
		last = p.seal
	}
	return nil
}
