package evmkit

// Uniswap is a real Uniswap V2 factory, and a router of our own that mints the Coins that it pays into pairs.
// The methods that return a Transaction send nothing, so that the transaction can go to Send or to Reorg.
type Uniswap struct {
	Factory, Router string
	node            Node
}

// DeployUniswap takes two blocks. The node's account may call the factory's `setFeeTo(address)`.
func (n Node) DeployUniswap() Uniswap {
	n.T.Helper()
	return Uniswap{Factory: n.Deploy("UniswapV2Factory", n.Account), Router: n.Deploy("Router"), node: n}
}

// CreatePair takes the tokens in either order. The lower address becomes token0.
func (u Uniswap) CreatePair(a, b string) Transaction {
	return Invoke(u.Factory, "createPair(address,address)", a, b)
}

// Pair returns the address of a pair that has been created.
func (u Uniswap) Pair(a, b string) string {
	return Address(u.node.View(Invoke(u.Factory, "getPair(address,address)", a, b)))
}

// OpenPair creates a pair of two Coins and gives it liquidity, in two blocks.
func (u Uniswap) OpenPair(a, b string, amount0, amount1 int) string {
	u.node.T.Helper()
	u.node.Send(u.CreatePair(a, b))
	pair := u.Pair(a, b)
	u.node.Send(u.AddLiquidity(pair, amount0, amount1))
	return pair
}

// AddLiquidity gives the pair's new tokens to the node's account.
func (u Uniswap) AddLiquidity(pair string, amount0, amount1 int) Transaction {
	return Invoke(u.Router, "addLiquidity(address,uint256,uint256)", pair, amount0, amount1)
}

// RemoveLiquidity needs the pair's `approve(address,uint256)` of the router.
func (u Uniswap) RemoveLiquidity(pair string, liquidity int) Transaction {
	return Invoke(u.Router, "removeLiquidity(address,uint256)", pair, liquidity)
}

// Swap pays in token0 or token1, with the other amount zero, and takes out as much as the pair allows.
func (u Uniswap) Swap(pair string, in0, in1 int) Transaction {
	return Invoke(u.Router, "swap(address,uint256,uint256)", pair, in0, in1)
}
