package main

import (
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/aleo"
	"github.com/indexerd/indexerd/internal/source/evm"
	"github.com/indexerd/indexerd/internal/source/httpjson"
	"github.com/indexerd/indexerd/internal/source/plugin"
	"github.com/indexerd/indexerd/internal/source/thru"
	"github.com/indexerd/indexerd/internal/source/xl1"
)

// drivers are the types of source that a config can name.
var drivers = []source.Driver{
	aleo.Driver,
	evm.Driver,
	httpjson.Driver,
	plugin.Driver,
	thru.Driver,
	xl1.Driver,
}
