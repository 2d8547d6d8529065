package streams

import (
	"context"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// A Forecast says where a stream would get the heights that it lacks.
type Forecast struct {
	// Stretches are in order, and begin after the stream's checkpoint. There are none unless something would be copied.
	Stretches []Stretch
	// Unchecked says that the node could not be asked whether the stored records are from its chain.
	Unchecked bool
}

// A Stretch is an inclusive range of heights whose records come from the same places.
type Stretch struct {
	From, To int64
	// Endless says that the stretch goes on to the head, and beyond.
	Endless bool
	// Donors name the streams whose records are copied. Without any, the node gives everything.
	Donors []string
	// Missing are the addresses for which the node is asked beside the donors.
	Missing []string
	// MayMissChildren says that the node is asked for any child of a factory that the donors did not follow.
	MayMissChildren bool
}

// Forecast plans a feed's dataset, whose id is 0 if it is yet to be made. It asks the node only if something could be copied,
// and not after the deadline.
func (s *Stream) Forecast(ctx context.Context, db *store.Store, feed *Feed, dataset store.Dataset, deadline time.Time) (Forecast, error) {
	from := feed.Plan.Start
	if dataset.ID != 0 {
		from = dataset.Checkpoint.Height + 1
	}
	if dataset.Checkpoint != dataset.Final || feed.Plan.IsState() && dataset.ID != 0 {
		return Forecast{}, nil
	}
	var stored []store.Donor
	err := db.Preview(ctx, "looking for stored records", func(ctx context.Context, tx *pg.Tx) (err error) {
		stored, err = store.Donors(ctx, tx, s.Config.Name, dataset.ID, from)
		return err
	})
	if err != nil {
		return Forecast{}, err
	}
	donors, err := s.donorsFor(ctx, db, feed, stored)
	if err != nil {
		return Forecast{}, err
	}

	var forecast Forecast
	accepted := map[*donor]bool{}
	for {
		plans := divideAll(donors, span{from, s.end()}, feed)
		var used []*donor
		for _, plan := range plans {
			for _, share := range plan.shares {
				used = append(used, share.donor)
			}
		}
		if len(used) == 0 {
			return Forecast{}, nil
		}
		unchecked := slices.IndexFunc(used, func(d *donor) bool { return !accepted[d] })
		if unchecked < 0 || forecast.Unchecked {
			forecast.Stretches = s.describeStretches(plans, feed)
			return forecast, nil
		}
		next := used[unchecked]
		onChain, unreachable := s.isOnNodesChain(ctx, db, feed, next, deadline)
		forecast.Unchecked = unreachable != nil
		accepted[next] = onChain || forecast.Unchecked
		donors = slices.DeleteFunc(donors, func(d *donor) bool { return d == next && !accepted[d] })
	}
}

func (s *Stream) isOnNodesChain(ctx context.Context, db *store.Store, feed *Feed, d *donor, deadline time.Time) (bool, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	chain, err := s.node.identity(ctx, time.Now())
	if err != nil {
		return false, err
	}
	return d.isOnChain(ctx, db, feed, chain)
}

// divideAll plans all of some heights. A factory's children are not known yet, so a child's plan goes by heights alone.
func divideAll(donors []*donor, heights span, feed *Feed) (plans []division) {
	wanted := feed.listedAddresses()
	if feed.parents != nil {
		wanted = &source.Children{}
	}
	for heights.length() > 0 {
		plan := divide(donors, heights, wanted)
		plans = append(plans, plan)
		heights.from = plan.to + 1
		// State is copied whole, from one donor.
		if feed.Plan.IsState() {
			donors = nil
		}
	}
	return plans
}

func (s *Stream) describeStretches(plans []division, feed *Feed) []Stretch {
	stretches := make([]Stretch, len(plans))
	for i, plan := range plans {
		stretch := Stretch{From: plan.from, To: plan.to, Endless: s.Config.End == nil && i == len(plans)-1}
		for _, share := range plan.shares {
			stretch.Missing = plan.missing
			stretch.MayMissChildren = feed.parents != nil && share.addresses != nil
			if !slices.Contains(stretch.Donors, share.Stream) {
				stretch.Donors = append(stretch.Donors, share.Stream)
			}
		}
		stretches[i] = stretch
	}
	return stretches
}
