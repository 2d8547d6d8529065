package streams

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// A cohort is the caught-up event tables of one source. They take each new block, and each rewind, in one transaction,
// so that no reader sees half a block. A member that fails or holds the others up goes on alone, until it has caught up again.
type cohort struct {
	name string
	node *node

	mu      sync.Mutex // guards the rest
	members []*member
	// stop ends the leader, which runs the rounds while there are members.
	stop context.CancelFunc
}

// A member is a follower that has handed its steps over to a cohort.
type member struct {
	*follower
	table *eventTable
	// ctx ends when the stream stops.
	ctx context.Context
	// released gets the error that ends the membership, or nil for a member that is to go on alone.
	released chan error

	inRound sync.Mutex // held while a round works with the follower, and guards gone
	gone    bool
}

// cohortFor returns the cohort of a feed's table. Linked feeds may go further than others, and so are apart from them.
func (n *node) cohortFor(info source.Info) *cohort {
	name := "the source " + n.cfg.Name
	if !info.Linked {
		name += ", unlinked"
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cohorts[name] == nil {
		n.cohorts[name] = &cohort{name: name, node: n}
	}
	return n.cohorts[name]
}

// mayJoin reports whether a follower that has taken a step with a head is ready to go on with the cohort.
func (c *cohort) mayJoin(f *follower, head source.Head) bool {
	atHead := f.checkpoint().Height == f.target(head) && head.SyncingTo == 0
	serves := f.writer.Build().ID == f.claim.State().Serving.ID
	return atHead && f.hasCaughtUp() && serves && f.inputsKeepUpWith(c)
}

// followTogether keeps an event table current as a member of its cohort, if it may join. It returns when the table has to go on alone.
func (t *eventTable) followTogether(ctx context.Context, f *follower, head source.Head) (joined bool, err error) {
	c := t.node.cohortFor(t.feed.Info)
	if t.checkpoint().Height >= t.stream.end() {
		return false, t.recordCohort(ctx, "")
	}
	if !c.mayJoin(f, head) {
		return false, nil
	}
	if err := t.recordCohort(ctx, c.name); err != nil {
		return false, err
	}
	m := &member{follower: f, table: t, ctx: ctx, released: make(chan error, 1)}
	c.add(m, t.db)
	defer m.leave(c)
	select {
	case err := <-m.released:
		return true, err
	case <-ctx.Done():
		return true, ctx.Err()
	}
}

func (t *eventTable) recordCohort(ctx context.Context, name string) error {
	if t.cohort != nil && *t.cohort == name {
		return nil
	}
	if err := t.events.JoinCohort(ctx, name); err != nil {
		return err
	}
	t.cohort = &name
	return nil
}

// leave returns once no round works with the member any more.
func (m *member) leave(c *cohort) {
	c.remove(m)
	m.inRound.Lock()
	defer m.inRound.Unlock()
	m.gone = true
}

func (c *cohort) has(stream string) bool {
	return slices.ContainsFunc(c.snapshot(), func(m *member) bool { return m.stream.Config.Name == stream })
}

// snapshot returns the members, each input before its dependants.
func (c *cohort) snapshot() []*member {
	c.mu.Lock()
	defer c.mu.Unlock()
	members := slices.Clone(c.members)
	slices.SortStableFunc(members, func(a, b *member) int { return lockOrder(a.stream, b.stream) })
	return members
}

func (c *cohort) add(m *member, db *store.Store) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = append(c.members, m)
	if len(c.members) > 1 {
		return
	}
	// The leader outlives the member that has started it.
	ctx, stop := context.WithCancel(context.WithoutCancel(m.ctx))
	c.stop = stop
	go (&leader{cohort: c, db: db}).run(ctx)
}

func (c *cohort) remove(m *member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.members, m)
	if i < 0 {
		return
	}
	c.members = slices.Delete(c.members, i, i+1)
	if len(c.members) == 0 {
		c.stop()
	}
}

// release ends a membership, with an error that is the member's own, or with nil.
func (c *cohort) release(m *member, err error) {
	c.remove(m)
	select {
	case m.released <- err:
	default: // the member has been released already
	}
}

// A leader runs a cohort's rounds: one for each head, and more while there is more to do.
type leader struct {
	*cohort
	db *store.Store
	// checkpoint is the one that the members have reached together, if known.
	checkpoint source.Seal
	known      bool
	// disputes counts the rounds in a row in which the node's answers did not fit together.
	disputes int
}

func (l *leader) run(ctx context.Context) {
	for ctx.Err() == nil {
		var head poll
		err := source.Guard(func() (err error) {
			head, err = l.node.head(ctx)
			return err
		})
		// Each member watches the head too, and fails by itself if the node does.
		wait := l.node.pollInterval
		if err == nil {
			again := l.lead(ctx, head.Head)
			wait = min(again, time.Until(head.next))
		}
		_ = source.Sleep(ctx, max(wait, time.Millisecond)) // the loop ends with ctx
	}
}

// lead runs one round, and returns how soon another is due without a new head.
func (l *leader) lead(ctx context.Context, head source.Head) (again time.Duration) {
	members := l.snapshot()
	if ctx.Err() != nil {
		return 0 // these may be the members of the next leader
	}
	r := &round{leader: l, head: head, again: longestPollPause}
	defer r.end()
	if err := source.Guard(func() error { return r.run(ctx, members) }); err != nil {
		for _, m := range members {
			l.release(m, err)
		}
	}
	return r.again
}
