package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// disturbances returns a function that deals the next from a shuffled deck, so that a short soak has each kind too.
func (s *soak) disturbances() func() {
	random := seeded("disturbances")
	kill := func() { s.killReplica(1+random.IntN(2), time.Duration(random.IntN(4000))*time.Millisecond) }
	change := func() { s.changeConfig(random) }
	changeAndKill := func() {
		change()
		s.pause(time.Duration(random.IntN(1500)) * time.Millisecond)
		kill()
	}
	var deck []func()
	return func() {
		if len(deck) == 0 {
			deck = []func(){kill, kill, change, change, changeAndKill, changeAndKill, s.prune, s.nodeOutage, s.restartDatabase, s.crashDatabase}
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		deck[0]()
		deck = deck[1:]
	}
}

func (s *soak) startReplica(i int) {
	d := s.indexerd(s.db, s.config(s.receiver.url), "run")
	s.until(d.process, "a replica to be ready", func() bool {
		_, err := request("GET", "http://"+d.http+"/readyz", "")
		return err == nil
	})
	s.replicas[i].Store(d)
}

// stopReplica fails if the replica has ended by itself.
func (s *soak) stopReplica(i int) {
	d := s.replicas[i].Swap(nil)
	select {
	case <-d.ended:
		d.fail(errors.New("a replica has ended by itself"))
	default:
		d.signal(syscall.SIGKILL)
		s.count("SIGKILLs")
	}
}

func (s *soak) killReplica(i int, downtime time.Duration) {
	s.stopReplica(i)
	s.pause(downtime)
	s.startReplica(i)
}

func (s *soak) changeConfig(random *rand.Rand) {
	s.toggle(random.IntN(len(s.edits)), random)
}

// toggle reaches one replica after another, as a rolling update does.
func (s *soak) toggle(edit int, random *rand.Rand) {
	s.edits[edit] = !s.edits[edit]
	for _, i := range random.Perm(len(s.replicas)) {
		cmd := s.replicas[i].Load().cmd
		check(os.WriteFile(cmd.Args[len(cmd.Args)-1], []byte(s.config(s.receiver.url)), 0o644))
		check(cmd.Process.Signal(syscall.SIGHUP))
		s.pause(time.Duration(random.IntN(500)) * time.Millisecond)
	}
	s.count("config changes")
}

// prune drops what earlier configs have left, beside the running replicas.
func (s *soak) prune() {
	s.indexerd(s.db, s.config(s.receiver.url), "prune", "--yes").finish()
	s.count("prunes")
}

// judgePrune lets a stream come and go, and expects a prune to drop its table.
func (s *soak) judgePrune() {
	random := seeded("prune")
	exists := func() bool { return value[bool](s.db, "SELECT to_regclass('spare') IS NOT NULL") }
	if !s.edits[spareEdit] {
		s.toggle(spareEdit, random)
	}
	s.await("the spare table", exists)
	s.toggle(spareEdit, random)
	s.pause(5 * time.Second)
	s.prune()
	s.judge("a table that has left the config", "pruned", "", fmt.Sprint("still there: ", exists()), "gone", !exists())
}

func (s *soak) nodeOutage() {
	s.chains.setFaults(1)
	s.pause(3 * time.Second)
	s.chains.setFaults(usualFaults)
	s.count("outages of all nodes")
}

func (s *soak) restartDatabase() {
	s.withoutDatabase("database restarts", func() {
		check(s.cluster.Close())
		s.startCluster()
	})
}

// crashDatabase kills the soak's own backend, upon which PostgreSQL ends all others and recovers from its log.
func (s *soak) crashDatabase() {
	s.withoutDatabase("database crashes", func() {
		witness := s.connect(s.db.url)
		check(syscall.Kill(int(s.db.conn.PgConn().PID()), syscall.SIGKILL))
		s.await("PostgreSQL to notice", func() bool { return witness.conn.Ping(s.ctx) != nil })
	})
}

// databaseGrace is how long after the database is back a query may still fail.
const databaseGrace = 2 * time.Second

func (s *soak) withoutDatabase(what string, interrupt func()) {
	s.databaseBack.Store(math.MaxInt64)
	interrupt()
	_ = s.db.conn.Close(s.ctx) // it is broken
	s.await("PostgreSQL to be back", func() bool {
		conn, err := pgx.Connect(s.ctx, s.db.url)
		return err == nil && conn.Close(s.ctx) == nil
	})
	s.db = s.connect(s.db.url)
	s.databaseBack.Store(time.Now().Add(databaseGrace).UnixNano())
	s.count(what)
}

// awaitSynced waits until the first replica calls every stream healthy and caught up.
func (s *soak) awaitSynced() {
	d := s.replicas[0].Load()
	s.until(d.process, "the streams to catch up", func() bool {
		s.pause(100 * time.Millisecond)
		_, err := request("GET", "http://"+d.http+"/readyz?synced", "")
		return err == nil
	})
}
