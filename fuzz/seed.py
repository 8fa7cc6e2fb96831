"""Writes the first corpus and the dictionary of a target. Usage: seed.py source|json FOLDER"""

import hashlib
import re
import sys
from pathlib import Path

target, folder = sys.argv[1], Path(sys.argv[2])
root = Path(__file__).resolve().parent.parent


def programs():
    """Each case without its comments. A long one is cut into its paragraphs, and the last function is the entry."""
    for path in sorted(root.glob("tests/cases/**/*.gl")):
        text = re.sub(r"//.*\n?", "", path.read_text())
        yield from text.split("\n\n") if len(text) > 600 else []
        yield text


if target == "source":
    seeds = list(programs())
    prelude = "".join(path.read_text() for path in root.glob("src/prelude/*.gl"))
    words = [name + "(" for name in re.findall(r"fn ([a-z]\w*)", prelude)]
    words += "fn let mut data if else match for in while loop break continue return struct enum const type".split()
    words += "real int bool [real] [[real]] List<real> Option<real> Nil None true false INF PI".split()
    words += "-> => :: .. ..= == != <= >= && || += -= *= /= () [] |x| .0 .1 .rev() Cons( Some( assert(".split()
    words += ["#[derivative(f)]", "0.0", "-1", "1e308", "9223372036854775807", "4294967296", "; 100000]", "[1..]", "θ"]
else:
    seeds = (root / "fuzz/targets/arguments.jsonl").read_text().splitlines()
    words = sorted(set(re.findall(r'"\w+":?', "".join(seeds))))
    words += ["null", "true", "[]", "{}", "1e999", "-0", "9223372036854775808", '"-Infinity"', "\\u00e9", "\ufeff"]

for seed in seeds:
    (folder / "corpus" / hashlib.sha1(seed.encode()).hexdigest()).write_text(seed)
escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words)
(folder / "dictionary").write_text("".join(f'"{word}"\n' for word in escaped))
