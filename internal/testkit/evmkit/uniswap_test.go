package evmkit

import (
	"fmt"
	"testing"
)

func TestAPairTrades(t *testing.T) {
	node := Start(t)
	uniswap := node.DeployUniswap()
	pair := uniswap.OpenPair(node.DeployCoin("A", 6), node.DeployCoin("B", 18), 1_000_000, 4_000_000)
	node.Send(uniswap.Swap(pair, 1000, 0))
	node.Send(Invoke(pair, "approve(address,uint256)", uniswap.Router, 1_000_000))
	node.Send(uniswap.RemoveLiquidity(pair, 1_000_000))

	var reserves []string
	for _, sync := range node.Logs("Sync(uint112,uint112)") {
		reserves = append(reserves, fmt.Sprint(Words(sync.Data)))
	}
	const want = "[[1000000 4000000] [1001000 3996016] [500500 1998008]]"
	if fmt.Sprint(reserves) != want {
		t.Errorf("the reserves were %s, want %s", reserves, want)
	}
}
