package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// An AnswerBook holds the node's answers to the questions of one stream's records, for all its datasets.
// An answer is a fact of the block that its question names, so it is written outside the fence.
type AnswerBook struct {
	db             *pg.DB
	stream, source string
}

// Answers returns the book of a stream. It can read those of the source's other streams too.
func (s *Store) Answers(stream, sourceName string) AnswerBook {
	return AnswerBook{db: s.DB, stream: stream, source: sourceName}
}

// A StoredAnswer is the answer to the question at a place in a list.
type StoredAnswer struct {
	Place  int
	Answer []byte
	// Borrowed says that only another stream has it.
	Borrowed bool
}

// Find returns the stored answers to some questions. Heights that an admin call wants read again take none from other streams.
func (b AnswerBook) Find(ctx context.Context, questions []source.Question) ([]StoredAnswer, error) {
	return pg.Read(ctx, b.db, "reading the stored answers of "+b.stream, func(ctx context.Context, tx *pg.Tx) ([]StoredAnswer, error) {
		return pg.Collect(ctx, tx, pgx.RowToStructByPos[StoredAnswer], tx.SQL(`WITH
			others AS (SELECT ARRAY(SELECT DISTINCT stream FROM book.datasets WHERE source = $2 AND stream <> $1 AND NOT abandoned) AS streams),
			reread AS (SELECT coalesce(max(reread_through), -1) AS through FROM book.datasets WHERE stream = $1)
			SELECT q.place - 1, found.answer, found.borrowed
			FROM others, reread, unnest($3::bigint[], $4::bytea[]) WITH ORDINALITY AS q (height, digest, place), LATERAL (
				SELECT answer, false FROM book.answers WHERE stream = $1 AND height = q.height AND question = q.digest
				UNION ALL
				SELECT answer, true FROM book.answers
				WHERE stream = ANY (others.streams) AND height = q.height AND question = q.digest AND q.height > reread.through
				LIMIT 1) AS found (answer, borrowed)`),
			b.stream, b.source, pg.Array(questions, heightOfQuestion), pg.Array(questions, source.Question.Digest))
	})
}

// Put stores the answers to distinct questions, in place of any that differ.
func (b AnswerBook) Put(ctx context.Context, questions []source.Question, answers map[source.Question][]byte) error {
	if len(questions) == 0 {
		return nil
	}
	return b.db.InTx(ctx, "storing the answers of "+b.stream, func(_ context.Context, tx *pg.Tx) error {
		tx.Queue(tx.SQL(`INSERT INTO book.answers AS a (stream, height, question, subject, answer)
			SELECT $1, height, question, subject, coalesce(answer, '')
			FROM unnest($2::bigint[], $3::bytea[], $4::text[], $5::bytea[]) AS n (height, question, subject, answer) ORDER BY height, question
			ON CONFLICT (stream, height, question) DO UPDATE SET answer = excluded.answer WHERE a.answer <> excluded.answer`),
			b.stream, pg.Array(questions, heightOfQuestion), pg.Array(questions, source.Question.Digest),
			pg.Array(questions, func(q source.Question) string { return q.Subject }),
			pg.Array(questions, func(q source.Question) []byte { return answers[q] }))
		return nil
	})
}

func heightOfQuestion(q source.Question) int64 { return q.Height }

// ForgetAnswers drops a stream's answers above a height.
func ForgetAnswers(tx *pg.Tx, stream string, above int64) {
	tx.Queue(tx.SQL("DELETE FROM book.answers WHERE stream = $1 AND height > $2"), stream, above)
}

// UnusedAnswers selects the streams and subjects whose answers no table in use or being built asks for, with their bytes.
const UnusedAnswers = `SELECT * FROM (
		SELECT stream, subject, sum(pg_column_size(a.*)) AS bytes FROM book.answers a GROUP BY stream, subject) AS stored
	WHERE NOT EXISTS (SELECT FROM book.streams s JOIN book.builds b ON b.id IN (s.serving, s.next)
		WHERE s.name = stored.stream AND strpos(b.definition ->> 'decoder', stored.subject) > 0)`

// DropUnusedAnswers drops those of a stream. The stream's row must be locked.
func DropUnusedAnswers(tx *pg.Tx, stream string) {
	tx.Queue(tx.SQL("DELETE FROM book.answers WHERE stream = $1 AND subject IN (SELECT subject FROM ("+UnusedAnswers+") AS unused WHERE stream = $1)"), stream)
}
