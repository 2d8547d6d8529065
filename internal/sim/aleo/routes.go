package aleo

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

func (n *Node) route(path []string, query url.Values) reply {
	is := func(pattern string) bool {
		return slices.EqualFunc(strings.Split(pattern, "/"), path, func(want, got string) bool { return want == "*" || want == got })
	}
	if is("program/*/mapping/*/*") {
		n.requests["mapping"]++
		return n.mappingValue(path[1], path[3], path[4], query.Get("metadata") == "true")
	}
	if is("program/*/mapping/*") {
		n.requests["listing"]++
		return n.listing(path[1], path[3], query)
	}
	n.requests[path[0]]++
	switch {
	case path[0] == "find" && n.faults.lacks("find"), is("blocks/*") && n.faults.lacks(path[1]):
	case is("block/height/latest"):
		return ok(n.head)
	case is("block/hash/latest"):
		return ok(n.hash(n.head))
	case is("block/latest"):
		return reply{http.StatusOK, n.block(n.head)}
	case is("block/*"):
		height, err := strconv.ParseInt(path[1], 10, 64)
		if err == nil && height >= 0 && height <= n.head-n.faults.Lag {
			return reply{http.StatusOK, n.block(height)}
		}
		return fail(http.StatusNotFound, "Missing block hash for block %s", path[1])
	case is("blocks"):
		return n.blocks(query, 50, "blocks", n.block)
	case is("blocks/transactions"):
		return n.blocks(query, 160, "blocks' transactions", func(height int64) [][]byte { return [][]byte{n.transactions(height)} })
	case is("blocks/headers"):
		return n.blocks(query, 320, "block headers", func(height int64) [][]byte { return [][]byte{n.header(height)} })
	case is("blocks/hashes"):
		return n.blocks(query, 5000, "block hashes", func(height int64) [][]byte { return [][]byte{encode(n.hash(height))} })
	case is("programs/*/latest-calls/paginated") && n.faults.Hosted:
		return n.callList(path[1], query)
	case is("program/*"):
		return n.edition(path[1], len(n.programs[path[1]])-1, func(e edition) any { return e.text })
	case is("find/transactionID/deployment/*"):
		return n.edition(path[3], len(n.programs[path[3]])-1, func(e edition) any { return e.tx })
	case is("find/blockHash/*"):
		return n.deployment(func(e edition) (any, bool) { return n.hash(e.height), e.tx == path[2] })
	case is("height/*"):
		return n.deployment(func(e edition) (any, bool) { return e.height, n.hash(e.height) == path[1] })
	case n.faults.Legacy:
	case is("program/*/latest_edition"):
		return n.edition(path[1], 0, func(edition) any { return len(n.programs[path[1]]) - 1 })
	case is("program/*/*"):
		number, err := strconv.Atoi(path[2])
		if err == nil {
			return n.edition(path[1], number, func(e edition) any { return e.text })
		}
	case is("find/transactionID/deployment/*/0/original"), is("find/transactionID/deployment/*/0"):
		return n.edition(path[3], 0, func(e edition) any { return e.tx })
	}
	return noRoute
}

// blocks answers with one element for each height of a range.
func (n *Node) blocks(query url.Values, most uint64, unit string, element func(height int64) [][]byte) reply {
	start, startErr := strconv.ParseUint(query.Get("start"), 10, 32)
	end, endErr := strconv.ParseUint(query.Get("end"), 10, 32)
	switch {
	case cmp.Or(startErr, endErr) != nil || start > end:
		return fail(http.StatusBadRequest, "Invalid block range")
	case end-start > most:
		return fail(http.StatusBadRequest, "Cannot request more than %d %s per call (requested %d)", most, unit, end-start)
	}
	body := [][]byte{[]byte("[")}
	for height := int64(start); height < int64(end); height++ {
		if height > n.head-n.faults.Lag {
			return fail(http.StatusNotFound, "Block %d does not exist in storage", height)
		}
		if height > int64(start) {
			body = append(body, []byte(","))
		}
		body = append(body, element(height)...)
	}
	return reply{http.StatusOK, append(body, []byte("]"))}
}

func (n *Node) edition(program string, number int, part func(edition) any) reply {
	if number < 0 || number >= len(n.programs[program]) {
		return fail(http.StatusNotFound, "Missing program for ID %s", program)
	}
	return ok(part(n.programs[program][number]))
}

func (n *Node) deployment(match func(edition) (any, bool)) reply {
	for _, editions := range n.programs {
		for _, e := range editions {
			if answer, found := match(e); found {
				return ok(answer)
			}
		}
	}
	return fail(http.StatusNotFound, "Missing block")
}

// mappingValue answers from the head. A node that lags knows no key, so that a reader who trusts it goes wrong.
func (n *Node) mappingValue(program, mapping, key string, metadata bool) reply {
	key, _ = url.PathUnescape(key) // the server has checked the escapes
	var data *string
	if text, found := n.mappings[[2]string{program, mapping}][compact(key)]; found && n.faults.Lag == 0 {
		data = &text
	}
	if metadata {
		return ok(object{"data": data, "height": n.head - n.faults.Lag})
	}
	return ok(data)
}

// listing answers with a whole mapping. On snarkOS that takes the operator's token, which nobody has here.
func (n *Node) listing(program, mapping string, query url.Values) reply {
	switch {
	case n.faults.Hosted || n.faults.Legacy:
		return noRoute
	case !n.faults.Listing:
		return fail(http.StatusUnauthorized, "Unauthorized")
	case query.Get("all") != "true":
		return fail(http.StatusBadRequest, "Invalid query parameter. At this time, 'all=true' must be included")
	}
	values := n.mappings[[2]string{program, mapping}]
	var entries [][2]string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		entries = append(entries, [2]string{key, values[key]})
	}
	if query.Get("metadata") == "true" {
		return ok(object{"data": entries, "height": n.head - n.faults.Lag})
	}
	return ok(entries)
}
