"""An explainer that speaks docs/reference/protocol.md, with only the standard library.

    python child.py MODE [ARGUMENT...]

It takes `model`, `X`, `background` and the named arguments. Most modes misbehave on rows of three
features only. It appends its process id, and that of any child, to the file $CHILD_PIDS.
"""

import json
import math
import os
import struct
import sys
import time
from itertools import combinations

MODE = sys.argv[1]


def note(pid):
    with open(os.environ["CHILD_PIDS"], "a") as file:
        print(pid, file=file)


def write(data):
    OUT.write(data)
    OUT.flush()


def send(kind, arrays=(), **fields):
    listed = [{"name": name, "shape": shape} for name, shape, _ in arrays]
    data = json.dumps({"type": kind, "arrays": listed, **fields}).encode() + b"\n"
    data += b"".join(struct.pack(f"<{len(numbers)}d", *numbers) for *_, numbers in arrays)
    # Two writes make shapcheck read a message in parts.
    write(data[:-3])
    write(data[-3:])


def receive():
    message = json.loads(IN.readline())
    for array in message["arrays"]:
        count, shape = math.prod(array["shape"]), array["shape"]
        numbers = struct.unpack(f"<{count}d", IN.read(8 * count))
        width = math.prod(shape[1:])
        message[array["name"]] = [numbers[at : at + width] for at in range(0, count, width)]
    return message


def by_covers(case, row, known):
    nodes = [dict(zip(case["columns"], each, strict=True)) for each in case["nodes"]]

    def mean(node):
        if node["feature"] < 0:
            return node["value"]
        if node["feature"] in known:
            x = row[int(node["feature"])]
            side = "missing" if x != x else "left" if x <= node["threshold"] else "right"
            return mean(nodes[int(node[side])])
        children = [nodes[int(node[side])] for side in ("left", "right")]
        return sum(child["cover"] * mean(child) for child in children) / node["cover"]

    roots = {node["tree"]: node for node in reversed(nodes)}.values()
    outputs = range(1 + int(max(root["output"] for root in roots)))
    return [sum(mean(root) for root in roots if root["output"] == k) for k in outputs]


def worth(case, row, known):
    """v(S), for each output."""
    if case["model"] == "table":
        return by_covers(case, row, known)
    background = case["background"]
    cells = [row[j] if j in known else b[j] for b in background for j in range(len(row))]
    send("predict", [("X", [len(background), len(row)], cells)])
    weights = [w for (w,) in case.get("background_weights", [[1]] * len(background))]
    columns = zip(*receive()["y"], strict=True)
    means = [sum(map(math.prod, zip(weights, y, strict=True))) / sum(weights) for y in columns]
    return [math.log(p / (1 - p)) for p in means] if case.get("link") == "logit" else means


def explain(case):
    groups = case.get("groups") or [[j] for j in range(len(case["X"][0]))]
    P, values = len(groups), []
    sets = [frozenset(each) for size in range(P + 1) for each in combinations(range(P), size)]
    for row in case["X"]:
        v = {S: worth(case, row, {j for i in S for j in groups[i]}) for S in sets}
        base = v[sets[0]]
        values += [
            sum((v[S | {i}][k] - v[S][k]) / share(P, len(S)) for S in sets if i not in S)
            for i in range(P)
            for k in range(len(base))
        ]
    outputs = [len(base)] if len(base) > 1 else []
    send("result", [("values", [len(case["X"]), P, *outputs], values), ("base", outputs, base)])


def share(players, size):
    return 2 ** (players - 1) if MODE == "banzhaf" else players * math.comb(players - 1, size)


def forever(step):
    while True:
        step()


def hang_with_a_child():
    note(os.spawnvp(os.P_NOWAIT, "sleep", ["sleep", "600"]))
    time.sleep(600)


def wrong_width():
    send("predict", [("X", [1, 2], [0, 0])])
    send("error", message=receive()["message"])


def deaf():
    send("predict", [("X", [10**5, 3], [0] * 3 * 10**5)])
    time.sleep(600)


MISBEHAVIOUR = {
    "refuse": lambda: send("unsupported", message="three is a crowd"),
    "error": lambda: send("error", name="BoundsError", message="no x4\x1b[2J", traceback="in f"),
    "exit": lambda: sys.exit(3),
    "abort": os.abort,
    "hang": hang_with_a_child,
    "deaf": deaf,
    "flood": lambda: forever(lambda: print("again " * 1000)),
    "hog": lambda: (b"x" * 2**27, time.sleep(600)),
    "text": lambda: write(b"Loading..."),
    "json": lambda: write(b"{oops\n"),
    "type": lambda: send("done"),
    "endless": lambda: (write(b"{"), forever(lambda: write(b" " * 2**16))),
    "absurd": lambda: send("result", [("values", [10**12, 3], [])]),
    "negative": lambda: send("result", [("values", [-1, 3], [])]),
    "misnamed": lambda: send("result", [("phi", [1], [0])]),
    "surplus": lambda: write(
        b'{"type": "predict", "arrays": [{"name": "X", "shape": [1, 3]}]}\n' + bytes(32)
    ),
    "short": lambda: (send("result", [("values", [1, 3], [0])]), sys.exit(0)),
    "transposed": lambda: send("result", [("values", [3, 1, 1, 1], [0, 0, 0])]),
    "width": wrong_width,
}

note(os.getpid())
if MODE == "unstartable":
    sys.exit("there is no package called 'mine'")
with open(os.environ["SHAPCHECK_IN"], "rb") as IN, open(os.environ["SHAPCHECK_OUT"], "wb") as OUT:
    taken = ["model", "X", "background", *sys.argv[2:]]
    send("hello", version=2 if MODE == "newer" else 1, arguments=taken)
    while True:
        case = receive()
        print("explaining", flush=True)
        if MODE == "echo":
            send("unsupported", message=json.dumps({name: case.get(name) for name in sys.argv[2:]}))
        elif MODE == "dead":
            sys.exit(3)
        elif MODE in MISBEHAVIOUR and len(case["X"][0]) == 3:
            MISBEHAVIOUR[MODE]()
        else:
            explain(case)
