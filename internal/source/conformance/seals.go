package conformance

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
)

func (t *trial) checkSeals(ctx context.Context) error {
	seals := slices.DeleteFunc(slices.Clone(t.seals), func(s source.Seal) bool { return s.Hash == "" })
	if len(seals) == 0 {
		return errSkipped
	}
	genuine := seals[0]
	if t.head.Hash != "" && t.head.Latest == t.head.Final {
		seals = append(seals, source.Seal{Height: t.head.Latest, Hash: t.head.Hash})
	}
	for _, seal := range seals {
		verdict, err := t.feed.Check(ctx, seal)
		if err != nil {
			return err
		}
		if verdict != source.Stands {
			return fmt.Errorf("the source's own hash %q of the final height %d does not stand", seal.Hash, seal.Height)
		}
	}

	forged := source.Seal{Height: genuine.Height, Hash: alter(genuine.Hash)}
	verdict, err := t.feed.Check(ctx, forged)
	switch {
	case err != nil:
		return err
	case verdict == source.Stands:
		return fmt.Errorf("the false hash %q of height %d stands", forged.Hash, forged.Height)
	case verdict != source.Forked && t.info.Linked:
		return fmt.Errorf("the false hash %q of the final height %d is not called a fork", forged.Hash, forged.Height)
	}

	ahead := source.Seal{Height: t.head.Latest + farAhead, Hash: genuine.Hash}
	verdict, err = t.feed.Check(ctx, ahead)
	if err == nil && verdict == source.Forked {
		return fmt.Errorf("height %d is past the head but is called a fork, so a lagging node would delete rows", ahead.Height)
	}
	return nil
}

// alter changes the last character to one that the usual alphabets of hashes and addresses all have.
func alter(text string) string {
	if text[len(text)-1] == '2' {
		return text[:len(text)-1] + "3"
	}
	return text[:len(text)-1] + "2"
}
