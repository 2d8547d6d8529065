package aleo

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/source"
)

var _ source.Picker = (*callFeed)(nil)

// CoveredBy lets the calls of credits.aleo be picked from those that were stored with its fees.
func (f *callFeed) CoveredBy(filter string) bool {
	return filter == f.info.FetchKey || filter == f.info.FetchKey+", with fees"
}

func (f *callFeed) Picks(stored source.Raw) (bool, error) {
	var c struct {
		ID          string      `json:"id"`
		Transaction transaction `json:"transaction"`
	}
	if err := json.Unmarshal(stored.Data, &c, lenient); err != nil {
		return false, fmt.Errorf("reading a stored call: %w", err)
	}
	fee := c.Transaction.Fee
	return f.keeps(call{isFee: fee != nil && fee.Transition.ID == c.ID}), nil
}
