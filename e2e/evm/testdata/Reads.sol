// Contracts for tests of `reads` and `with`. They are compiled as a part of Contracts.sol.

// Like OpenZeppelin's ERC-20, transferFrom lowers an allowance without an Approval.
contract Coin {
    event Approval(address indexed owner, address indexed spender, uint256 value);
    event Transfer(address indexed from, address indexed to, uint256 value);

    string public symbol = "COIN";
    uint8 public decimals = 6;
    mapping(address => uint256) public balanceOf;
    mapping(address => mapping(address => uint256)) public allowance;

    function approveFor(address owner, uint256 value) external {
        allowance[owner][msg.sender] = value;
        emit Approval(owner, msg.sender, value);
    }

    function transferFrom(address from, address to, uint256 value) external {
        allowance[from][msg.sender] -= value;
        balanceOf[to] += value;
        emit Transfer(from, to, value);
    }
}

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

contract Exchange {
    event PairCreated(address indexed token0, address indexed token1, address pair, uint number);
    event Listed(address[] tokens);

    function create(address token0, address token1) external {
        emit PairCreated(token0, token1, address(0), block.number);
    }

    function list(address token0, address token1) external {
        address[] memory tokens = new address[](2);
        (tokens[0], tokens[1]) = (token0, token1);
        emit Listed(tokens);
    }
}

// The share price rises without an event.
contract Vault {
    address public asset = address(new Coin());
    uint256 assets = 1000;
    uint256 shares = 1000;

    function earn(uint256 amount) external {
        assets += amount;
    }

    function convertToAssets(uint256 amount) external view returns (uint256) {
        return amount * assets / shares;
    }

    function totals() external view returns (uint256 held, uint256 issued) {
        return (assets, shares);
    }
}
