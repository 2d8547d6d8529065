package status

import (
	"fmt"
	"strings"
)

// A Cause is a kind of Problem.
type Cause string

// The causes.
const (
	// CauseNoRows is a table that is empty because its records were quarantined, or did not fit.
	CauseNoRows Cause = "no_rows"
	// CausePending is a table whose pending records cannot be had.
	CausePending Cause = "pending"
	// CauseSilentNode is a node that has let a request time out, with no progress since.
	CauseSilentNode Cause = "silent_node"
)

// Causes lists every cause.
var Causes = []Cause{CauseNoRows, CausePending, CauseSilentNode}

// A Problem makes a job unhealthy although the job goes on running.
type Problem struct {
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
}

// RowlessLimit is how many records without a row make an empty table a fault. Fewer may be junk, which anyone can put on a chain.
const RowlessLimit = 20

// Rowless counts the records of a table that has never had a good one. A count may stop at RowlessLimit.
type Rowless struct {
	Quarantined, Pending, Misfits int64
	// Misfit says why the first of the misfits did not fit.
	Misfit string
}

// Problem explains the empty table of a stream or rollup. Its message is empty below RowlessLimit.
// It does not quote the quarantine, since status needs no token.
func (r Rowless) Problem(name string) Problem {
	if r.Quarantined+r.Pending+r.Misfits < RowlessLimit {
		return Problem{}
	}
	var reasons []string
	if r.Quarantined > 0 {
		reasons = append(reasons, fmt.Sprintf("quarantined (`indexerd quarantine %s` says why)", name))
	}
	if r.Pending > 0 {
		reasons = append(reasons, "pending, since its content has not arrived")
	}
	if r.Misfits > 0 {
		reasons = append(reasons, fmt.Sprintf("skipped, since it does not fit (%s)", r.Misfit))
	}
	cause := CauseNoRows
	if r.Pending > r.Quarantined+r.Misfits {
		cause = CausePending
	}
	return Problem{Cause: cause, Message: "the table has no row: every record so far is " + strings.Join(reasons, ", or ")}
}
