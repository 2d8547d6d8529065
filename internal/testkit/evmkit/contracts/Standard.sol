// SPDX-License-Identifier: UNLICENSED
// OpenZeppelin's tokens, with functions that let one account act for any holder, and a router for Uniswap V2's pairs.
pragma solidity ^0.8.0;

import {ERC20, IERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";
import {ERC4626} from "@openzeppelin/contracts/token/ERC20/extensions/ERC4626.sol";
import {IUniswapV2Pair} from "@uniswap/v2-core/contracts/interfaces/IUniswapV2Pair.sol";

contract Coin is ERC20 {
    uint8 immutable places;

    constructor(string memory ticker, uint8 decimalPlaces) ERC20(ticker, ticker) {
        places = decimalPlaces;
    }

    function decimals() public view override returns (uint8) {
        return places;
    }

    function mint(address to, uint256 value) external {
        _mint(to, value);
    }

    function move(address from, address to, uint256 value) external {
        _transfer(from, to, value);
    }

    function approveFor(address owner, uint256 value) external {
        _approve(owner, msg.sender, value);
    }
}

// Coins that are minted to a Vault raise its share price, without any event of the Vault.
contract Vault is ERC4626 {
    constructor(IERC20 coin) ERC20("Vault", "VAULT") ERC4626(coin) {}
}

// A Router mints the Coins that it pays in, so that each trade is one transaction that needs no approval.
contract Router {
    function addLiquidity(IUniswapV2Pair pair, uint256 amount0, uint256 amount1) external {
        pay(pair, amount0, amount1);
        pair.mint(msg.sender);
    }

    function removeLiquidity(IUniswapV2Pair pair, uint256 liquidity) external {
        pair.transferFrom(msg.sender, address(pair), liquidity);
        pair.burn(msg.sender);
    }

    // Takes as much of the other coin as the pair allows.
    function swap(IUniswapV2Pair pair, uint256 in0, uint256 in1) external {
        (uint256 reserve0, uint256 reserve1, ) = pair.getReserves();
        swapExactly(pair, in0, in1, quote(in1, reserve1, reserve0), quote(in0, reserve0, reserve1));
    }

    function swapExactly(IUniswapV2Pair pair, uint256 in0, uint256 in1, uint256 out0, uint256 out1) public {
        pay(pair, in0, in1);
        pair.swap(out0, out1, msg.sender, "");
    }

    function quote(uint256 paid, uint256 reserveIn, uint256 reserveOut) private pure returns (uint256) {
        return (997 * paid * reserveOut) / (1000 * reserveIn + 997 * paid);
    }

    function pay(IUniswapV2Pair pair, uint256 amount0, uint256 amount1) private {
        if (amount0 > 0) Coin(pair.token0()).mint(address(pair), amount0);
        if (amount1 > 0) Coin(pair.token1()).mint(address(pair), amount1);
    }
}
