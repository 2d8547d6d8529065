package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// A Donor is a dataset whose final records another may copy, as it was at one moment.
type Donor struct {
	ID                      int64
	Stream, FetchKey, Chain string
	// Source and Filter are empty until DescribeDataset has been called, as in a dataset of format 1.
	Source, Filter string
	Start          int64
	Final          source.Seal
	// Evidence shows which chain the records are from. It has no hash if nothing does.
	Evidence source.Seal
	// LastEvent is a late final height that has an event, or -1.
	LastEvent int64
	// Held are the final heights that were not skipped, in order.
	Held []HeightRange

	mayHideSkips bool
	rewinds      int64
}

// A HeightRange is an inclusive range of heights.
type HeightRange struct{ From, To int64 }

// ErrDonorChanged means that a donor no longer holds what it did: it was pruned, rewound, given up or damaged.
const ErrDonorChanged pg.Answer = "the stored records are no longer there"

// rereadThrough is the `reread_through` of a new dataset of the stream $1.
// What `checkpoint set` or `checkpoint delete` asked for holds through edits of the config, until it has been done.
const rereadThrough = `(SELECT max(greatest(d.reread_through, d.height))
	FROM book.streams s JOIN book.builds b ON b.id = coalesce(s.next, s.serving) JOIN book.datasets d ON d.id = b.dataset
	WHERE s.name = $1 AND (d.abandoned OR d.height < d.reread_through))`

// Donors returns the datasets with final heights at or above from that a stream's dataset may copy, the most trusted first.
// The dataset's id is 0 if it is yet to be made.
func Donors(ctx context.Context, tx *pg.Tx, stream string, dataset, from int64) ([]Donor, error) {
	donors, err := pg.Collect(ctx, tx, scanDonor, tx.SQL(`SELECT d.id, d.stream, d.fetch_key, d.chain, d.source, d.filter, d.start,
			d.final_height, d.final_hash, d.voucher_height, d.voucher_hash, d.may_hide_skips, d.rewinds, held.firsts, held.lasts,
			(SELECT coalesce(max(last_height), -1) FROM book.segments WHERE dataset = d.id AND last_height <= d.final_height)
		FROM book.datasets d, LATERAL (
			SELECT array_agg(lower(heights) ORDER BY heights) AS firsts, array_agg(upper(heights) - 1 ORDER BY heights) AS lasts
			FROM unnest(int8multirange(int8range(d.start, greatest(d.start, d.final_height + 1))) - d.skipped) AS heights) AS held
		WHERE d.id <> $2 AND NOT d.abandoned AND d.chain <> '' AND d.final_height >= greatest(d.start, $3)
			AND (d.stream = $1 OR NOT d.may_hide_skips)
			AND CASE WHEN $2 = 0 THEN `+rereadThrough+` ELSE (SELECT reread_through FROM book.datasets WHERE id = $2) END IS NULL
		ORDER BY d.may_hide_skips,
			EXISTS (SELECT FROM book.streams s JOIN book.builds b ON b.id = s.serving WHERE s.name = d.stream AND b.dataset = d.id) DESC,
			d.stream = $1 DESC, d.reread_through IS NULL, d.final_height DESC, d.id`), stream, dataset, from)
	if err != nil {
		return nil, fmt.Errorf("listing the stored datasets: %w", err)
	}
	return donors, nil
}

func scanDonor(row pgx.CollectableRow) (d Donor, err error) {
	var firsts, lasts []int64
	err = row.Scan(&d.ID, &d.Stream, &d.FetchKey, &d.Chain, &d.Source, &d.Filter, &d.Start,
		&d.Final.Height, &d.Final.Hash, &d.Evidence.Height, &d.Evidence.Hash, &d.mayHideSkips, &d.rewinds, &firsts, &lasts, &d.LastEvent)
	if d.Final.Hash != "" {
		d.Evidence = d.Final
	}
	for i := range firsts {
		d.Held = append(d.Held, HeightRange{firsts[i], lasts[i]})
	}
	return d, err
}

// DescribeDataset records what others need to know in order to copy a dataset.
func (s *Store) DescribeDataset(ctx context.Context, dataset int64, sourceName, filter string) error {
	return s.DB.InTx(ctx, "recording a dataset's filter", func(_ context.Context, tx *pg.Tx) error {
		tx.Queue(tx.SQL("UPDATE book.datasets SET source = $2, filter = $3 WHERE id = $1 AND (source, filter) <> ($2, $3)"), dataset, sourceName, filter)
		return nil
	})
}

// Voucher returns the seal that stands in for a dataset's checkpoint while that is in the middle of a copy, where it has no hash.
// The seal has no hash either for any other dataset.
func (s *Store) Voucher(ctx context.Context, dataset int64) (source.Seal, error) {
	return pg.Read(ctx, s.DB, "reading the seal of copied records", func(ctx context.Context, tx *pg.Tx) (voucher source.Seal, err error) {
		err = tx.Scan(ctx, tx.SQL("SELECT voucher_height, CASE WHEN final_hash = '' THEN voucher_hash ELSE '' END FROM book.datasets WHERE id = $1"),
			[]any{dataset}, &voucher.Height, &voucher.Hash)
		return voucher, err
	})
}

// AcceptDonor comes before any of a donor's records is written. The voucher is the highest evidence of the donors so far.
func (w Writer) AcceptDonor(ctx context.Context, donor Donor, voucher source.Seal) error {
	return w.write(ctx, "accepting stored records", func(_ context.Context, c change) error {
		c.tx.Queue(c.tx.SQL("UPDATE book.datasets SET voucher_height = $2, voucher_hash = $3, may_hide_skips = may_hide_skips OR $4 WHERE id = $1"),
			c.dataset().ID, voucher.Height, voucher.Hash, donor.mayHideSkips)
		return nil
	})
}

// reread has the dataset ask only the node from now on.
func (c change) reread() {
	c.tx.Queue(c.tx.SQL("UPDATE book.datasets SET reread_through = greatest(reread_through, height), voucher_hash = '' WHERE id = $1"), c.dataset().ID)
}

// withdraw stops those who are copying the dataset, since final records are about to go.
func (c change) withdraw() {
	c.tx.Queue(c.tx.SQL("UPDATE book.datasets SET rewinds = rewinds + 1, voucher_hash = '' WHERE id = $1"), c.dataset().ID)
}

// DonorEvents is Events for heights that a donor held. It reads one snapshot, and so takes no lock that the donor's stream would wait for.
func (s *Store) DonorEvents(ctx context.Context, donor Donor, from, to int64) (source.Batch, error) {
	var packed Packed
	err := s.DB.InSnapshot(ctx, "copying the raw records of "+donor.Stream, func(ctx context.Context, tx *pg.Tx) error {
		var unchanged bool
		err := tx.Scan(ctx, tx.SQL("SELECT EXISTS (SELECT FROM book.datasets WHERE id = $1 AND rewinds = $2 AND NOT abandoned)"),
			[]any{donor.ID, donor.rewinds}, &unchanged)
		if err != nil {
			return err
		}
		if !unchanged {
			return ErrDonorChanged
		}
		packed, to, err = readPacked(ctx, tx, donor.ID, from, to)
		return err
	})
	if err != nil {
		return source.Batch{}, err
	}
	batch, err := packed.batch(from, to)
	if err != nil {
		return source.Batch{}, ErrDonorChanged
	}
	return batch, nil
}

// CopyState gives an empty dataset all that a donor has at one moment, unless the donor has passed end. Replay then fills the table.
// It returns ErrDonorChanged if it has copied nothing.
func (w StateWriter) CopyState(ctx context.Context, donor Donor, end int64) error {
	return w.write(ctx, "copying the state", func(ctx context.Context, c change) error {
		if c.sibling() != nil {
			return ErrDonorChanged
		}
		d := c.dataset()
		// One statement sees one snapshot.
		err := c.tx.Scan(ctx, c.tx.SQL(`WITH
			donor AS (SELECT id, height, hash FROM book.datasets WHERE id = $2 AND NOT abandoned AND height <= $3
				AND NOT EXISTS (SELECT FROM book.entries WHERE dataset = $1) AND NOT EXISTS (SELECT FROM book.pending WHERE dataset = $1)),
			entries AS (INSERT INTO book.entries (dataset, height, index, key, long_key, data)
				SELECT $1, height, index, key, long_key, data FROM book.entries WHERE dataset = (SELECT id FROM donor)),
			key_hashes AS (INSERT INTO book.key_hashes (dataset, hash, key)
				SELECT $1, hash, key FROM book.key_hashes WHERE dataset = (SELECT id FROM donor)),
			pending AS (INSERT INTO book.pending (dataset, key, height, index, time, data)
				SELECT $1, key, height, index, time, data FROM book.pending WHERE dataset = (SELECT id FROM donor) RETURNING 1),
			untraced AS (INSERT INTO book.untraced (dataset, hash, height, index)
				SELECT $1, hash, height, index FROM book.untraced WHERE dataset = (SELECT id FROM donor) RETURNING 1)
			SELECT height, hash, (SELECT count(*) FROM pending), (SELECT count(*) FROM untraced) FROM donor`),
			[]any{d.ID, donor.ID, end}, &d.Checkpoint.Height, &d.Checkpoint.Hash, &d.Pending, &d.Untraced)
		if errors.Is(err, pgx.ErrNoRows) {
			return ErrDonorChanged
		}
		d.Final = d.Checkpoint
		d.Tip = d.Checkpoint.Height
		return err
	})
}
