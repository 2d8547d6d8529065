package deliver

import "sync"

const (
	// largestPage makes the cost of a transaction small beside that of its rows.
	largestPage = 8 << 20
	// pagesHeld is the most pages that a reader holds: two for its receiver, and two that it reads ahead.
	pagesHeld = 4
)

// A pageMemory is the memory for the pages of all readers.
type pageMemory struct {
	size int

	mu sync.Mutex // guards lent, borrowers and the fields of every allowance
	// lent is the sum of all allowances, and borrowers counts those that are not empty.
	lent, borrowers int
}

// An allowance is what one reader, with its copies, has borrowed. A reader whose receiver stalls keeps it, so the others get less.
type allowance struct {
	memory *pageMemory
	// pages has the sizes of the last pages, oldest first.
	pages  []int
	closed bool
}

// nextPage borrows the bytes for a page, in place of one that has been sent. No reader waits for another, so each gets at least a message's worth.
func (a *allowance) nextPage() int {
	m := a.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case a.closed:
		return maxBytes // the goroutine that reads ahead may outlive its reader for a moment
	case len(a.pages) == 0:
		m.borrowers++
	case len(a.pages) == pagesHeld:
		m.lent -= a.pages[0]
		a.pages = a.pages[1:]
	}
	evenShare := m.size / m.borrowers / pagesHeld
	bytes := max(maxBytes, min(evenShare, m.size-m.lent, largestPage))
	m.lent += bytes
	a.pages = append(a.pages, bytes)
	return bytes
}

// giveBack returns all that a reader has borrowed, once the reader has sent all its rows.
func (a *allowance) giveBack() {
	m := a.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(a.pages) > 0 {
		m.borrowers--
	}
	for _, bytes := range a.pages {
		m.lent -= bytes
	}
	a.pages = nil
}

// close gives everything back for good.
func (a *allowance) close() {
	a.memory.mu.Lock()
	a.closed = true
	a.memory.mu.Unlock()
	a.giveBack()
}

// isOverdrawn reports whether the readers hold more than they should, so that none may begin to read ahead.
func (m *pageMemory) isOverdrawn() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lent > m.size
}
