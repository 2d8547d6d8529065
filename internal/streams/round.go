package streams

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// mostDisputes is how often a round is tried again while the node's answers do not fit together, as they do not while it changes forks.
const mostDisputes = 3

// A round takes a cohort as far as one head allows.
type round struct {
	*leader
	head source.Head
	// proposals are those of the members that are still in the round, each input's before its dependants'.
	proposals []*proposal
	// again is how soon the next round is due without a new head.
	again time.Duration
}

// run fetches for all members, and only then writes. Its own error ends every membership.
func (r *round) run(ctx context.Context, members []*member) error {
	r.gather(members, (len(members)+1)/2, false)
	if len(r.proposals) == 0 {
		return nil
	}
	// Without any member at the last checkpoint, the cohort begins anew.
	if !r.known || len(r.inStep()) == 0 {
		r.checkpoint = r.sealOf(r.proposals[0].checkpoint())
		r.known = true
		if _, err := r.db.WriteTogether(ctx, r.name, r.checkpoint, nil); err != nil {
			return err
		}
	}
	target := r.node.target(r.head, r.proposals[0].feed.Info)
	if target <= r.checkpoint.Height {
		r.expelWhere(func(p *proposal) bool { return !r.isInStep(p) })
		r.idle(ctx)
		return nil
	}
	if !r.rewindsAtFork(ctx) {
		r.advance(ctx)
	}
	return nil
}

func (r *round) end() {
	for _, p := range r.proposals {
		p.seen = r.head
		p.drop()
	}
}

// sealOf leaves out the hash of a seal that need not be the same for all streams.
func (r *round) sealOf(seal source.Seal) source.Seal {
	if len(r.proposals) > 0 && !r.proposals[0].feed.Info.Linked {
		seal.Hash = ""
	}
	return seal
}

func (r *round) isInStep(p *proposal) bool { return r.sealOf(p.checkpoint()) == r.checkpoint }

// inStep leaves out the members that have only just joined, from another height.
func (r *round) inStep() []*proposal {
	return slices.DeleteFunc(slices.Clone(r.proposals), func(p *proposal) bool { return !r.isInStep(p) })
}

// expel takes a member out of the round and the cohort. The member fails, unless it only has to go on alone.
func (r *round) expel(p *proposal, err error) {
	if errors.Is(err, store.ErrOutOfStep) {
		err = nil
	}
	r.forget(p)
	r.release(p.member, err)
}

func (r *round) forget(p *proposal) {
	r.proposals = slices.DeleteFunc(r.proposals, func(other *proposal) bool { return other == p })
	p.drop()
}

func (r *round) expelWhere(unwanted func(*proposal) bool) {
	for _, p := range slices.Clone(r.proposals) {
		if unwanted(p) {
			r.expel(p, nil)
		}
	}
}

// rewindsAtFork looks for a fork if the new blocks do not join the checkpoint, and reports whether the cohort was rewound.
func (r *round) rewindsAtFork(ctx context.Context) bool {
	if !slices.ContainsFunc(r.inStep(), func(p *proposal) bool { return isBrokenLink(p.err) }) {
		return false
	}
	for _, p := range r.proposals {
		p.pooled.cancelAll()
	}
	before := r.checkpoint
	auditor := r.auditor()
	if _, err := r.audit(ctx, r.head); err != nil {
		r.failAuditor(auditor, err)
	}
	return r.checkpoint != before
}

// advance commits the new blocks. Members that the node has given other blocks than most go on alone.
func (r *round) advance(ctx context.Context) {
	var agreed source.Seal
	votes := map[source.Seal]int{}
	for _, p := range r.proposals {
		seal := r.sealOf(p.seal())
		if p.err == nil && seal.Height > r.checkpoint.Height {
			votes[seal]++
		}
		if votes[seal] > votes[agreed] {
			agreed = seal
		}
	}
	dissents := func(p *proposal) bool { return p.err != nil || r.sealOf(p.seal()) != agreed }
	if slices.ContainsFunc(r.proposals, dissents) && r.disputes < mostDisputes {
		r.disputes++
		r.again = recheckAfter
		return
	}
	r.disputes = 0
	r.expelWhere(dissents)
	began := time.Now()
	r.commitAll(ctx, agreed, (*proposal).part, func(p *proposal, result store.Result) {
		p.reportCommit(began, p.records, p.write.Skips, result)
		p.noteProgress()
		p.explain(p.whyNotAtHead(r.head))
	})
}

// commitAll writes a part for each member. It tries again without a member that fails, and with the records of a factory's new children.
func (r *round) commitAll(ctx context.Context, at source.Seal, partOf func(*proposal) store.Part, committed func(*proposal, store.Result)) {
	for len(r.proposals) > 0 {
		parts := make([]store.Part, len(r.proposals))
		for i, p := range r.proposals {
			parts[i] = partOf(p)
		}
		results, err := r.db.WriteTogether(ctx, r.name, at, parts)
		if err == nil {
			r.checkpoint = at
			for i, p := range r.proposals {
				committed(p, results[i])
			}
			return
		}
		failure, isOneMembers := errors.AsType[*store.PartError](err)
		if !isOneMembers {
			// Whoever is at fault finds out when each writes alone.
			r.expelWhere(func(*proposal) bool { return true })
			return
		}
		p := r.proposals[failure.Part]
		if !errors.Is(err, store.ErrNewChildren) {
			r.expel(p, failure.Err)
			continue
		}
		r.forget(p)
		enough := 0
		if len(r.proposals) == 0 {
			enough = 1 // a member alone holds up nobody
		}
		r.gather([]*member{p.member}, enough, true)
		r.expelWhere(func(again *proposal) bool {
			return again.member == p.member && (again.err != nil || r.sealOf(again.seal()) != at)
		})
	}
}

// idle has one member look for a fork and for finality on behalf of all.
func (r *round) idle(ctx context.Context) {
	if len(r.proposals) == 0 {
		return
	}
	auditor := r.auditor()
	if err := auditor.inspect(ctx, r.head, r); err != nil {
		r.failAuditor(auditor, err)
	}
	for _, p := range slices.Clone(r.proposals) {
		if err := p.noteIdle(r.head); err != nil {
			r.expel(p, err)
			continue
		}
		p.explain(p.whyNotAtHead(r.head))
	}
}

// auditor returns the member whose seals reach furthest back, and of those the one with the most.
func (r *round) auditor() *proposal {
	return slices.MinFunc(r.inStep(), func(a, b *proposal) int {
		return cmp.Or(cmp.Compare(a.dataset().Start, b.dataset().Start), len(b.dataset().Seals)-len(a.dataset().Seals))
	})
}

// failAuditor gives an error to the member that met it. What needs a person concerns all members, so each goes on alone to find it.
func (r *round) failAuditor(auditor *proposal, err error) {
	if slices.Contains(r.proposals, auditor) {
		r.expel(auditor, err)
	}
	r.expelWhere(func(*proposal) bool { return !supervisor.Describe(err, status.KindEvents).Retryable })
}

// audit implements sealKeeper. Members at one checkpoint are on one fork, so one member's seals serve all.
func (r *round) audit(ctx context.Context, head source.Head) (stands bool, err error) {
	stands, to, err := r.auditor().table.findFork(ctx, head)
	if to == nil {
		return stands, err
	}
	r.expelWhere(func(p *proposal) bool { return !r.isInStep(p) })
	r.again = 0
	rewind := func(p *proposal) store.Part {
		own := *to
		if to.Hash == "" || to.Height < p.dataset().Start {
			own = p.dataset().SealThrough(to.Height)
		}
		return store.Part{Writer: p.table.events, RewindTo: &own}
	}
	r.commitAll(ctx, r.sealOf(*to), rewind, func(p *proposal, _ store.Result) { p.table.reportRewind("the chain forked") })
	return false, nil
}

// finalize implements sealKeeper.
func (r *round) finalize(ctx context.Context, height int64) error {
	finalize := func(p *proposal) store.Part {
		part := p.part()
		part.FinalThrough = &height
		return part
	}
	r.commitAll(ctx, r.checkpoint, finalize, func(*proposal, store.Result) {})
	return nil
}
