package derive

import (
	"context"
	"errors"
	"testing"

	"github.com/indexerd/indexerd/internal/store"
)

// tableID is a survey of one table.
type tableID int

func (id tableID) SameAs(later tableID) bool { return id == later }

// failingKind fails to act. A second look then gives later, or lookErr.
type failingKind struct {
	acted   bool
	later   tableID
	lookErr error
}

var errNoTable = errors.New("the table does not exist")

func (k *failingKind) Look(context.Context) (tableID, error) {
	if k.acted {
		return k.later, k.lookErr
	}
	return 1, nil
}

func (k *failingKind) Report(tableID) {}

func (k *failingKind) Act(context.Context, tableID, bool) (bool, error) {
	k.acted = true
	return false, errNoTable
}

func TestAnErrorIsTheJobsOwnOnlyIfItsInputsAreSeenToBeTheSame(t *testing.T) {
	errCut := errors.New("the connection was cut")
	for want, k := range map[error]*failingKind{
		errNoTable:        {later: 1},
		store.ErrConflict: {later: 2},
		errCut:            {lookErr: errCut},
	} {
		_, err := step(t.Context(), k, false)
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
