package httpjson

import (
	"strconv"

	"github.com/indexerd/indexerd/internal/config"
)

type options struct {
	Head     questionOptions  `yaml:"head,required" doc:"The request that gives the latest height"`
	Final    config.Section   `yaml:"final" doc:"The request that gives the final height, or how many blocks it lies below the head. 0 says that blocks are final at once. Without it, the block needs a hash"`
	Identity *questionOptions `yaml:"identity" doc:"The request that gives a value which tells this chain from another"`
	Block    *blockOptions    `yaml:"block" doc:"The request, or requests, for the block at {height}"`
	Blocks   *blockOptions    `yaml:"blocks" doc:"The request that gives a list of blocks, by {from}, {to}, {until} or {count}"`
}

type questionOptions struct {
	At config.Section
	requestOptions
}

type requestOptions struct {
	Get    string         `yaml:"get" doc:"A path to GET, below the source's url"`
	Method string         `yaml:"method" doc:"A JSON-RPC method"`
	Params config.Section `yaml:"params" doc:"The method's parameters: a JSON array, in single quotes"`
	Post   string         `yaml:"post" doc:"A path to POST the body to, below the source's url"`
	Body   config.Section `yaml:"body" doc:"JSON to POST, in single quotes"`
	Path   path           `yaml:"path" doc:"Where in the answer the wanted value is. Of JSON-RPC, the answer is the result"`
}

type blockOptions struct {
	questionOptions
	Requests []namedRequest `yaml:"requests" doc:"Several requests by name, made in order. The block is an object of their answers, and {block.PATH} takes a value from an earlier one"`
	Skipped  *skipOptions   `yaml:"skipped" doc:"The answer which says that a height has no block"`
	Lists    []listOptions  `yaml:"lists" doc:"By path in the block, the lists that have a stated length or further pages"`
	Height   []path         `yaml:"height" doc:"Where a block has its height, or several such paths. Without it, a block has the height that was asked for"`
	Hash     path           `yaml:"hash" doc:"Where a block has its hash"`
	Parent   path           `yaml:"parent" doc:"Where a block has its parent's hash"`
	Time     path           `yaml:"time" doc:"Where a block has its time: a number, or RFC 3339"`
	TimeUnit string         `yaml:"time_unit" default:"seconds" enum:"seconds milliseconds microseconds nanoseconds" doc:"What a time counts since 1970"`
}

type namedRequest struct {
	config.Entry
	requestOptions
}

type skipOptions struct {
	Code   []int64 `yaml:"code" doc:"The code of a JSON-RPC error, or a list of them"`
	Status []int   `yaml:"status" doc:"An HTTP status, or a list of them"`
	Empty  bool    `yaml:"empty" doc:"The wanted value is null"`
}

type listOptions struct {
	config.Entry
	Count    path             `yaml:"count" doc:"Where the block has the list's length, or another list that is as long"`
	First    path             `yaml:"first" doc:"Where the block has the number of the list's first element"`
	Last     path             `yaml:"last" doc:"Where the block has the number of the list's last element"`
	More     *questionOptions `yaml:"more" doc:"The request that gives the next page, by {page}, {offset}, {remaining} or {last.PATH}"`
	PageSize int64            `yaml:"page_size" min:"1" doc:"The length of a full page, so that a shorter one ends the list. Without it or a stated length, an empty page does"`
}

// readFinality reads `final`, which is a depth or a request.
func (c *chain) readFinality(at config.Section) error {
	if at.IsMapping() {
		var o questionOptions
		err := at.Decode(&o)
		if err == nil {
			c.final, err = newQuestion("final", o.At, o.requestOptions)
		}
		return err
	}
	if !at.Present() {
		return nil
	}
	depth, err := strconv.ParseUint(at.Text(), 10, 32)
	if err != nil {
		return at.Errorf("must be a number of blocks below the head, or a request like that of `head`")
	}
	c.depth = int64(depth)
	return nil
}
