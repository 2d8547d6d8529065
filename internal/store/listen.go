package store

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
)

// A Notice names the last change of a stream.
type Notice struct {
	Stream   string `json:"stream"`
	Sequence int64  `json:"sequence"`
}

// Notices returns the last change of every stream.
func (s *Store) Notices(ctx context.Context) ([]Notice, error) {
	ctx, cancel := s.briefly(ctx)
	defer cancel()
	rows, _ := s.control.Query(ctx, s.sql("SELECT name, sequence FROM book.streams"))
	notices, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Notice])
	return notices, blame(err)
}

// ErrPooled means that Listen cannot work, since connections go through a pooler.
const ErrPooled answer = "the database is behind a pooler"

// Listen passes on the notices of commits, from a connection of its own, until that fails or ctx ends.
func (s *Store) Listen(ctx context.Context, heard func(Notice)) error {
	conn, err := pgx.ConnectConfig(ctx, s.pool.Config().ConnConfig)
	if err != nil {
		return blame(err)
	}
	defer func() { _ = conn.Close(ctx) }() // it holds no work to lose
	// A pooler makes up the process id. LISTEN would stay in a session that it hands on to others.
	var pid uint32
	if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&pid); err != nil {
		return blame(err)
	}
	if pid != conn.PgConn().PID() {
		return ErrPooled
	}
	if _, err := conn.Exec(ctx, "LISTEN "+quote(s.Channel())); err != nil {
		return blame(err)
	}
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return blame(err)
		}
		var notice Notice
		if json.Unmarshal([]byte(notification.Payload), &notice) == nil { // anyone may notify the channel
			heard(notice)
		}
	}
}
