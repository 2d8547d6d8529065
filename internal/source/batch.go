package source

import (
	"context"
	"fmt"
)

// Validate reports how a batch breaks the contract of Fetch, if it does.
func (b Batch) Validate(request Request, info Info) error {
	if err := b.fault(request, info); err != nil {
		return fmt.Errorf("the source's answer for heights %d to %d is wrong: %w", request.From, request.To, err)
	}
	return nil
}

func (b Batch) fault(request Request, info Info) error {
	switch {
	case b.From != request.From:
		return fmt.Errorf("it begins at height %d", b.From)
	case b.Seal.Height < request.From || b.Seal.Height > request.To:
		return fmt.Errorf("it ends at height %d, out of range", b.Seal.Height)
	case info.Linked && b.Seal.Hash == "":
		return fmt.Errorf("it has no hash for height %d", b.Seal.Height)
	case info.Linked && b.Parent == "" && b.From > 0:
		return fmt.Errorf("it has no parent hash for height %d", b.From)
	}
	keyed := info.Key != nil
	for i, r := range b.Records {
		var fault string
		switch {
		case r.Height < b.From || r.Height > b.Seal.Height:
			fault = fmt.Sprintf("is out of range, as the answer ends at %d", b.Seal.Height)
		case r.Index < 0:
			fault = "has a negative index"
		case keyed && r.Key == "":
			fault = "is state without a key"
		case !keyed && r.Deleted:
			fault = "is an event, which cannot be deleted"
		case !keyed && i > 0 && r.Compare(b.Records[i-1].Position) <= 0:
			fault = fmt.Sprintf("is out of order: it follows height %d, index %d", b.Records[i-1].Height, b.Records[i-1].Index)
		default:
			continue
		}
		return fmt.Errorf("the record at height %d, index %d %s", r.Height, r.Index, fault)
	}
	return nil
}

// DecodeAll decodes records, none of them pending or deleted, in the way that suits the feed.
func DecodeAll(ctx context.Context, feed Feed, raws []Raw) ([]Decoded, error) {
	decoder, ok := feed.(BatchDecoder)
	if ok {
		return decoder.DecodeAll(ctx, raws)
	}
	decoded := make([]Decoded, len(raws))
	for i, raw := range raws {
		decoded[i].Record, decoded[i].Err = feed.Decode(raw)
	}
	return decoded, nil
}
