package httpjson

import (
	"strconv"

	"github.com/indexerd/indexerd/internal/config"
)

type options struct {
	Head     questionOptions  `yaml:"head,required" doc:"The request that gives the latest height"`
	Final    config.Section   `yaml:"final" doc:"The request that gives the final height, or how many blocks it lies below the head. 0 says that blocks are final at once. Without it, the block needs a hash"`
	Identity *questionOptions `yaml:"identity" doc:"The request that gives a value which tells this chain from another"`
	Block    *blockOptions    `yaml:"block" doc:"The request that gives the block at {height}"`
	Blocks   *blockOptions    `yaml:"blocks" doc:"The request that gives a list of blocks, by {from}, {to}, {until} or {count}"`
}

type questionOptions struct {
	At     config.Section
	Get    string         `yaml:"get" doc:"A path to GET, below the source's url"`
	Method string         `yaml:"method" doc:"A JSON-RPC method"`
	Params config.Section `yaml:"params" doc:"The method's parameters: a JSON array, in single quotes"`
	Post   string         `yaml:"post" doc:"A path to POST the body to, below the source's url"`
	Body   config.Section `yaml:"body" doc:"JSON to POST, in single quotes"`
	Path   path           `yaml:"path" doc:"Where in the answer the wanted value is. Of JSON-RPC, the answer is the result"`
}

type blockOptions struct {
	questionOptions
	Height   path   `yaml:"height,required" doc:"Where a block has its height"`
	Hash     path   `yaml:"hash" doc:"Where a block has its hash"`
	Parent   path   `yaml:"parent" doc:"Where a block has its parent's hash"`
	Time     path   `yaml:"time" doc:"Where a block has its time: a number, or RFC 3339"`
	TimeUnit string `yaml:"time_unit" default:"seconds" enum:"seconds milliseconds microseconds nanoseconds" doc:"What a time counts since 1970"`
}

// readFinality reads `final`, which is a depth or a request.
func (c *chain) readFinality(at config.Section) error {
	if at.IsMapping() {
		var o questionOptions
		err := at.Decode(&o)
		if err == nil {
			c.final, err = newQuestion("final", o)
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
