// SPDX-License-Identifier: UNLICENSED
// Contracts that do what standard ones rarely or never do. Anyone may move anything, and each keeps the state that its events imply.
pragma solidity ^0.8.0;

contract Token {
    event Transfer(address indexed from, address indexed to, uint256 value);

    mapping(address => int256) public balanceOf;

    function move(address from, address to, uint256 value) external {
        balanceOf[from] -= int256(value);
        balanceOf[to] += int256(value);
        emit Transfer(from, to, value);
    }
}

contract Collection {
    event Transfer(address indexed from, address indexed to, uint256 indexed tokenId);

    mapping(uint256 => address) public ownerOf;

    function move(address to, uint256 id) external {
        emit Transfer(ownerOf[id], to, id);
        ownerOf[id] = to;
    }
}

contract Items {
    event TransferSingle(address indexed operator, address indexed from, address indexed to, uint256 id, uint256 value);
    event TransferBatch(address indexed operator, address indexed from, address indexed to, uint256[] ids, uint256[] values);

    mapping(address => mapping(uint256 => int256)) public balanceOf;

    // Moves the ids below count, each in another amount.
    function move(address from, address to, uint256 count, uint256 value) external {
        uint256[] memory ids = new uint256[](count);
        uint256[] memory values = new uint256[](count);
        for (uint256 i = 0; i < count; i++) {
            (ids[i], values[i]) = (i, value + 7 * i);
            balanceOf[from][i] -= int256(values[i]);
            balanceOf[to][i] += int256(values[i]);
        }
        if (count == 1) emit TransferSingle(msg.sender, from, to, 0, value);
        else emit TransferBatch(msg.sender, from, to, ids, values);
    }
}

contract Pair {
    event Swap(address indexed sender, uint amount0In, uint amount1In, uint amount0Out, uint amount1Out, address indexed to);

    function swap(uint amount0In, uint amount1Out) public {
        emit Swap(msg.sender, amount0In, 0, 0, amount1Out, msg.sender);
    }
}

contract Factory {
    event PairCreated(address indexed token0, address indexed token1, address pair, uint number);

    Pair[] public pairs;

    // The pair emits before the event that names it, and after.
    function create(uint amount) external {
        Pair pair = new Pair();
        pair.swap(amount, 1);
        pairs.push(pair);
        emit PairCreated(address(1), address(2), address(pair), pairs.length);
        pair.swap(amount + 1, 1);
    }

    function swap(uint pair, uint amount) external {
        pairs[pair].swap(amount, 1);
    }
}

contract Zoo {
    enum Side { Buy, Sell }
    struct Leg { Side side; string venue; int24[2] ticks; }

    event Paused();
    event Note(string text);
    event Note(uint8, bool);
    event Extremes(int256 indexed least, uint256 most, int64 small, uint64 large, bytes4 selector, bytes32 root);
    event Nested(string indexed tag, Leg[] legs, bytes[] blobs);
    event Quiet(uint256 indexed a, uint256 indexed b, uint256 indexed c, uint256 indexed d) anonymous;

    function show() external {
        emit Paused();
        emit Note("x");
        emit Note("");
        emit Note("ab\x00");
        emit Note(7, true);
        emit Extremes(type(int256).min, type(uint256).max, type(int64).min, type(uint64).max, 0xdeadbeef, bytes32(uint256(1)));
        Leg[] memory legs = new Leg[](2);
        legs[1] = Leg(Side.Sell, unicode"é", [int24(-1), 2]);
        bytes[] memory blobs = new bytes[](2);
        blobs[0] = hex"aa";
        emit Nested("abc", legs, blobs);
        emit Quiet(1, 2, 3, 4);
    }
}

// A Courier moves ether in each way that a trace can show.
contract Courier {
    event Hired(address courier);

    receive() external payable {}

    function pay(address to) public payable {
        (bool paid, ) = to.call{value: msg.value}("");
        require(paid);
    }

    function relay(Courier next, address to) external payable {
        next.pay{value: msg.value / 2}(to);
    }

    function regret(address to) external payable {
        pay(to);
        revert();
    }

    // The inner payment has no error of its own, and the transaction succeeds.
    function forgive(Courier next, address to) external payable {
        try next.regret{value: msg.value}(to) {} catch {}
    }

    function borrow(address code, address to) external payable {
        (bool done, ) = code.delegatecall(abi.encodeCall(this.pay, (to)));
        require(done);
    }

    function hashAndPay(address to) external payable {
        require(sha256("x") != 0);
        pay(to);
    }

    function bequeath(address to) external payable {
        new Mayfly{value: msg.value}(to, false);
    }

    function miscarry(address to) external payable {
        try new Mayfly{value: msg.value}(to, true) {} catch {}
    }

    function hire(address courier) external {
        emit Hired(courier);
    }
}

contract Mayfly {
    constructor(address heir, bool fails) payable {
        require(!fails);
        selfdestruct(payable(heir));
    }
}

// Like MKR, an OldCoin has a word for a symbol.
contract OldCoin {
    bytes32 public symbol = "MKR";
    uint256 public decimals = 18;
}

contract Reverter {
    function symbol() external pure returns (string memory) {
        revert("rate limit exceeded: missing trie node");
    }

    function decimals() external pure returns (uint8) {
        assembly { invalid() }
    }
}

contract Looper {
    function symbol() external view returns (string memory) {
        while (gasleft() > 0) {
            assembly { pop(extcodesize(gas())) }
        }
        return "never";
    }

    function decimals() external pure returns (uint256) {
        return 256;
    }
}

contract Directory {
    event Listed(address[] tokens);

    function list(address token0, address token1) external {
        address[] memory tokens = new address[](2);
        (tokens[0], tokens[1]) = (token0, token1);
        emit Listed(tokens);
    }
}
