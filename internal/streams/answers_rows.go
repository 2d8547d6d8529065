package streams

import (
	"context"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// inquiryChunk is how many records have their questions answered together. It fills several requests, and bounds the answers in memory.
const inquiryChunk = 1000

// extendedRows is Rows for a feed with an inquiry. Chunks are worked on in parallel, so that the node is kept busy while some wait for the database.
func (f *Feed) extendedRows(ctx context.Context, records []source.Raw) (table.Output, error) {
	chunks := slices.Collect(slices.Chunk(records, inquiryChunk))
	outputs := make([]table.Output, len(chunks))
	group, groupCtx := source.NewGroup(ctx)
	for i, chunk := range chunks {
		if f.chunksAtWork.Acquire(groupCtx, 1) != nil {
			break
		}
		group.Go(func() error {
			defer f.chunksAtWork.Release(1)
			decoded, err := source.DecodeAll(groupCtx, f.Feed, chunk)
			if err != nil {
				return err
			}
			if err := f.extend(groupCtx, chunk, decoded); err != nil {
				return err
			}
			for j, d := range decoded {
				f.Plan.Add(&outputs[i], chunk[j], d.Record, d.Err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return table.Output{}, err
	}
	all := table.Output{Rows: make([]table.Row, 0, len(records))}
	for _, out := range outputs {
		all.Append(out)
	}
	return all, ctx.Err()
}
