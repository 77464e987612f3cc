"""Runs transactions on a real EVM, and prints them and their receipts as a node would.

python tests/interop/evm_fixtures.py > tests/fixtures/chaingateway/evm.json
"""

import json
from typing import Any

from eth_tester import EthereumTester, PyEVMBackend

TRANSFER_TOPIC = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
SUPPLY = 10**15
DEPOSIT, SECOND_DEPOSIT = "0x" + "d1" * 20, "0x" + "d2" * 20
OPCODES = {
    **{"STOP": 0x00, "ADD": 0x01, "SUB": 0x03, "LT": 0x10, "ISZERO": 0x15, "SHL": 0x1B},
    **{"CALLER": 0x33, "CALLVALUE": 0x34, "CALLDATALOAD": 0x35, "CODECOPY": 0x39, "POP": 0x50},
    **{"MSTORE": 0x52, "SLOAD": 0x54, "SSTORE": 0x55, "JUMPI": 0x57, "GAS": 0x5A},
    **{"JUMPDEST": 0x5B, "DUP1": 0x80, "LOG3": 0xA3, "CALL": 0xF1, "RETURN": 0xF3, "REVERT": 0xFD},
}

# Every call is transfer(to, amount). An account's balance is in the slot that its address names.
TOKEN = f"""
    36 CALLDATALOAD CALLER SLOAD LT ISZERO @enough JUMPI 0 0 REVERT
    enough: 36 CALLDATALOAD CALLER SLOAD SUB CALLER SSTORE
    36 CALLDATALOAD 4 CALLDATALOAD SLOAD ADD 4 CALLDATALOAD SSTORE
    36 CALLDATALOAD 0 MSTORE 4 CALLDATALOAD CALLER {TRANSFER_TOPIC} 32 0 LOG3
    1 0 MSTORE 32 0 RETURN
"""
# An exchange's batch payout. Its input is a token, then three pairs of recipient and amount.
PAYOUT = "0xa9059cbb 224 SHL 0 MSTORE" + "".join(
    f""" {at} CALLDATALOAD 4 MSTORE {at + 32} CALLDATALOAD 36 MSTORE
    0 0 68 0 0 0 CALLDATALOAD GAS CALL POP"""
    for at in (32, 96, 160)
)
# Passes the coin that it is sent on to the address in its input.
FORWARDER = "0 0 0 0 CALLVALUE 0 CALLDATALOAD GAS CALL STOP"


def assemble(source: str) -> bytes:
    """Takes opcodes, numbers to push, `label:` and `@label`."""
    labels: dict[str, int] = {}
    for _ in range(2):  # the first pass only finds the labels
        code = bytearray()
        for token in source.split():
            if token.endswith(":"):
                labels[token[:-1]] = len(code)
                code.append(OPCODES["JUMPDEST"])
            elif token in OPCODES:
                code.append(OPCODES[token])
            else:
                number = labels.get(token[1:], 0) if token[0] == "@" else int(token, 0)
                width = max(2, (number.bit_length() + 7) // 8)
                code += bytes([0x5F + width]) + number.to_bytes(width)
    return bytes(code)


def deployment(source: str, constructor: str = "") -> str:
    runtime = assemble(source)

    def loader(offset: int) -> bytes:
        return assemble(f"{constructor} {len(runtime)} DUP1 {offset} 0 CODECOPY 0 RETURN")

    return "0x" + (loader(len(loader(0))) + runtime).hex()


def words(*values: int | str) -> str:
    return "".join(f"{int(str(value), 0):064x}" for value in values)


def as_json_rpc(value: Any, name: str = "") -> Any:
    """eth-tester gives Python's names and numbers; a node gives camel case and hex."""
    if isinstance(value, dict):
        return {camel_case(key): as_json_rpc(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json_rpc(item) for item in value]
    if name == "block_hash":
        return None  # it depends on the time of day; whoever replays the transaction sets it
    if isinstance(value, bytes):
        return "0x" + value.hex()
    if isinstance(value, int):
        return hex(value)
    return value.lower() if isinstance(value, str) else value


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(part.title() for part in rest)


def generate() -> dict[str, Any]:
    chain = EthereumTester(PyEVMBackend())
    payer = chain.get_accounts()[0]

    def send(**fields: Any) -> dict[str, Any]:
        sent = chain.send_transaction({"from": payer, "gas": 500_000, "gas_price": 10**9, **fields})
        transaction = as_json_rpc(chain.get_transaction_by_hash(sent))
        transaction["input"] = transaction.pop("data")
        receipt = as_json_rpc(chain.get_transaction_receipt(sent))
        return {"transaction": transaction, "receipt": receipt}

    def deploy(source: str, constructor: str = "") -> str:
        return str(send(data=deployment(source, constructor))["receipt"]["contractAddress"])

    def transfer(contract: str, to: str, amount: int) -> dict[str, Any]:
        return send(to=contract, data="0xa9059cbb" + words(to, amount))

    token, look_alike = (deploy(TOKEN, f"{SUPPLY} CALLER SSTORE") for _ in range(2))
    payout, forwarder = deploy(PAYOUT), deploy(FORWARDER)
    transfer(token, payout, 10**9)
    batch = words(token, DEPOSIT, 10_000_000, SECOND_DEPOSIT, 7_250_000, DEPOSIT, 10_000_000)
    return {
        "token": token,
        "deposit": DEPOSIT,
        "second_deposit": SECOND_DEPOSIT,
        "cases": {
            "coin": send(to=DEPOSIT, value=1_500_000_000_000_000_001),
            "token": transfer(token, DEPOSIT, 25_000_000),
            "token_in_a_call": send(to=payout, data="0x" + batch),
            "coin_in_a_call": send(to=forwarder, value=10**18, data="0x" + words(DEPOSIT)),
            "reverted": transfer(token, DEPOSIT, 2 * SUPPLY),
            "look_alike": transfer(look_alike, DEPOSIT, 25_000_000),
            "nothing": transfer(token, DEPOSIT, 0),
        },
    }


if __name__ == "__main__":
    print(json.dumps(generate(), indent=1))
