package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/go-json-experiment/json"
	"google.golang.org/grpc"

	"github.com/indexerd/indexerd/api/gen/pluginv1"
)

// generic reads the dense chain through the two sources that know nothing of the EVM.
func generic(b *bench) {
	node := b.evmNode(denseBlocks, 100)
	server, listener := grpc.NewServer(), must(net.Listen("tcp", "127.0.0.1:0"))
	pluginv1.RegisterSourceServiceServer(server, transferPlugin{node: node})
	go func() { _ = server.Serve(listener) }()
	b.cleanup(server.Stop)
	plugin := fmt.Sprintf(`
sources:
  eth: {type: plugin, url: "http://%s"}
streams:
  transfers: {source: eth, events: {name: transfer}, indexes: [[to]]}
`, listener.Addr())
	http := fmt.Sprintf(`
sources:
  eth:
    type: http
    url: %s
    head: {method: eth_blockNumber}
    final: 0
    block:
      method: eth_getLogs
      params: '[{"fromBlock": "{height:hex}", "toBlock": "{height:hex}"}]'
      height: "[0].blockNumber"
      time: "[0].blockTimestamp"
streams:
  transfers:
    source: eth
    start: 1
    end: %d
    events: {records: "[*]", tx: data.transactionHash}
    columns:
      from_topic: data.topics.1
      to_topic: data.topics.2
      from: {sql: "'0x' || right(from_topic, 40)"}
      to: {sql: "'0x' || right(to_topic, 40)", index: true}
      value: {path: data.data, type: numeric}
`, node.url, node.end)
	all := b.compare(node.later(node.config()), node.later(plugin), node.later(http))
	reportRate("Dense through a plugin", all[1], "plain", all[0], 0.54)
	reportRate("Dense through `type: http`", all[2], "plain", all[0], 0.5)
}

// A transferPlugin serves an evmNode's transfers.
type transferPlugin struct {
	pluginv1.UnimplementedSourceServiceServer
	node *evmNode
}

func (p transferPlugin) Identity(context.Context, *pluginv1.IdentityRequest) (*pluginv1.IdentityResponse, error) {
	return &pluginv1.IdentityResponse{Identity: p.node.url}, nil
}

func (p transferPlugin) Head(context.Context, *pluginv1.HeadRequest) (*pluginv1.HeadResponse, error) {
	return &pluginv1.HeadResponse{Latest: int64(p.node.end), Final: int64(p.node.end)}, nil
}

func (transferPlugin) Open(context.Context, *pluginv1.OpenRequest) (*pluginv1.OpenResponse, error) {
	return &pluginv1.OpenResponse{Shape: `{"from": "id", "to": "id", "value": "numeric"}`, Linked: true}, nil
}

func (p transferPlugin) ask(into any, method, params string) error {
	text, err := call(p.node.url, method, params)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

type header struct {
	Hash   string `json:"hash"`
	Parent string `json:"parentHash"`
}

func (p transferPlugin) header(height int64, into *answer[header]) error {
	return p.ask(into, "eth_getBlockByNumber", fmt.Sprintf(`"%#x", false`, height))
}

func (p transferPlugin) Hash(_ context.Context, r *pluginv1.HashRequest) (*pluginv1.HashResponse, error) {
	var block answer[header]
	err := p.header(r.GetHeight(), &block)
	return &pluginv1.HashResponse{Hash: block.Result.Hash}, err
}

type quantity int64

func (q *quantity) UnmarshalText(text []byte) error {
	n, err := strconv.ParseInt(string(text), 0, 64)
	*q = quantity(n)
	return err
}

func (p transferPlugin) Fetch(_ context.Context, r *pluginv1.FetchRequest) (*pluginv1.FetchResponse, error) {
	var logs answer[[]struct {
		Height quantity  `json:"blockNumber"`
		Index  quantity  `json:"logIndex"`
		Time   quantity  `json:"blockTimestamp"`
		Tx     string    `json:"transactionHash"`
		Topics [3]string `json:"topics"`
		Data   string    `json:"data"`
	}]
	var first, last answer[header]
	err := errors.Join(p.header(r.GetFrom(), &first), p.header(r.GetTo(), &last),
		p.ask(&logs, "eth_getLogs", fmt.Sprintf(`{"fromBlock": "%#x", "toBlock": "%#x"}`, r.GetFrom(), r.GetTo())))
	response := &pluginv1.FetchResponse{Through: r.GetTo(), ParentHash: first.Result.Parent, Hash: last.Result.Hash}
	for _, l := range logs.Result {
		const padding = len("0x") + 24
		data := `{"tx":"` + l.Tx + `","data":{"from":"0x` + l.Topics[1][padding:] + `","to":"0x` + l.Topics[2][padding:] + `","value":"` + l.Data + `"}}`
		response.Records = append(response.Records, &pluginv1.Record{Height: int64(l.Height), Index: int64(l.Index), TimeMs: 1000 * int64(l.Time), Data: []byte(data)})
	}
	return response, err
}
