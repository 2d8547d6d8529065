package httpjson_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/source/httpjson"
	"github.com/indexerd/indexerd/internal/testkit"
)

// Anyone can spend from this address, whose script is OP_TRUE.
const (
	openAddress = "2ND8PB9RrfCaAcjfjP1Y6nAgFd9zWHYX4DN"
	openScript  = "a914da1745e9b549bd0bfa1a569971c77eba30cd5a4b87"
)

type btcd struct {
	t   *testing.T
	url string
}

func startBtcd(t *testing.T) btcd {
	address, dir := testkit.FreeAddress(t), t.TempDir()
	testkit.StartTool(t, address, "btcd", "--regtest", "--nolisten", "--nodnsseed", "--notls", "--rpclisten", address, "-u", "user", "-P", "secret",
		"--miningaddr", openAddress, "--rpcmaxclients", "100", "--datadir", dir, "--logdir", dir, "--configfile", filepath.Join(dir, "btcd.conf"))
	return btcd{t, "http://user:secret@" + address}
}

func (n btcd) call(method string, result any, params ...any) {
	n.t.Helper()
	testkit.CallRPC(n.t, n.url, method, result, params...)
}

func (n btcd) hash(height int) (hash string) {
	n.call("getblockhash", &hash, height)
	return hash
}

// transactions returns a block's time, and the ids of its transactions.
func (n btcd) transactions(height int) (time int64, ids []string) {
	var block struct {
		Time int64
		Tx   []string
	}
	n.call("getblock", &block, n.hash(height), 1)
	return block.Time, block.Tx
}

// spend splits the reward of a block into outputs of some satoshis.
func (n btcd) spend(height int, satoshis ...uint64) (id, spent string) {
	_, ids := n.transactions(height)
	previous, _ := hex.DecodeString(ids[0])
	slices.Reverse(previous)
	raw := fmt.Sprintf("0100000001%x00000000020151ffffffff%02x", previous, len(satoshis))
	for _, amount := range satoshis {
		raw += fmt.Sprintf("%x17%s", binary.LittleEndian.AppendUint64(nil, amount), openScript)
	}
	n.call("sendrawtransaction", &id, raw+"00000000")
	return id, ids[0]
}

func (n btcd) rows() (rows []string) {
	var head int
	n.call("getblockcount", &head)
	for height := range head + 1 {
		time, ids := n.transactions(height)
		for _, id := range ids {
			rows = append(rows, fmt.Sprintf("%d|%d|%s", height, time, id))
		}
	}
	return rows
}

func TestBitcoinThroughReorgs(t *testing.T) {
	node := startBtcd(t)
	node.call("generate", nil, 105)
	id, spent := node.spend(1, 1, 110_000_000, 4_889_899_999)
	node.call("generate", nil, 2)
	t.Setenv("TXS", "rawtx")
	p, config := example(t, "http-bitcoin", node.url)
	conformance.Test(t, httpjson.Driver, config)

	agree := func() {
		t.Helper()
		want := node.rows()
		testkit.Eventually(t, "both tables to equal the chain", func() bool {
			const columns = "SELECT _height, extract(epoch FROM _time)::bigint, _tx FROM "
			return slices.Equal(want, p.TryRows(columns+"outputs WHERE n = 0 ORDER BY _height, _index")) &&
				slices.Equal(want, p.TryRows(columns+"inputs ORDER BY _height, _index"))
		})
	}
	daemon := p.Start()
	agree()
	expect(t, p.Rows(`SELECT _height, btc, satoshis, address FROM outputs WHERE _tx = '`+id+`' ORDER BY n`), []string{
		"106|0.00000001|1|" + openAddress, "106|1.1|110000000|" + openAddress, "106|48.89899999|4889899999|" + openAddress,
	})
	expect(t, p.Rows(`SELECT _tx, spent_tx, spent_n FROM inputs WHERE spent_tx IS NOT NULL`), []string{id + "|" + spent + "|0"})

	node.call("invalidateblock", nil, node.hash(105))
	node.call("generate", nil, 4)
	agree()
	daemon.Kill()
	node.call("invalidateblock", nil, node.hash(107))
	node.call("generate", nil, 2)
	p.Start()
	agree()
}
