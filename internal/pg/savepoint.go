package pg

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Savepoint runs work so that the transaction outlives its failure. Only an error of work's own carries PostgreSQL's code.
func (tx *Tx) Savepoint(ctx context.Context, work func() error) error {
	tx.depth++
	defer func() { tx.depth-- }()
	savepoint := fmt.Sprint("try", tx.depth)
	tx.Queue("SAVEPOINT " + savepoint)
	if err := tx.Flush(ctx); err != nil {
		return fmt.Errorf("before a savepoint: %w", withoutCode(err))
	}
	err := work()
	if err == nil {
		err = tx.Flush(ctx)
	}
	if err == nil {
		tx.Queue("RELEASE " + savepoint)
		return nil
	}
	tx.queued = &pgx.Batch{}
	_, undoErr := tx.conn.Exec(ctx, "ROLLBACK TO "+savepoint+"; RELEASE "+savepoint)
	if undoErr != nil {
		return fmt.Errorf("%s, and then: %w", err.Error(), withoutCode(undoErr))
	}
	return err
}

func withoutCode(err error) error {
	if ServerError(err) == nil {
		return err
	}
	return errors.New(err.Error())
}

// A Refusal is a row that PostgreSQL would not take, and its reason.
type Refusal[T any] struct {
	Row T
	Err error
}

// Sift applies work to rows. Where PostgreSQL refuses some, Sift halves its way to those, and applies work to all others.
func Sift[T any](ctx context.Context, tx *Tx, rows []T, work func([]T) error) ([]Refusal[T], error) {
	if len(rows) == 0 {
		return nil, nil
	}
	err := tx.Savepoint(ctx, func() error { return work(rows) })
	if !RefusesRow(err) {
		return nil, err
	}
	if len(rows) == 1 {
		return []Refusal[T]{{Row: rows[0], Err: err}}, nil
	}
	first, err := Sift(ctx, tx, rows[:len(rows)/2], work)
	if err != nil {
		return nil, err
	}
	second, err := Sift(ctx, tx, rows[len(rows)/2:], work)
	return append(first, second...), err
}
