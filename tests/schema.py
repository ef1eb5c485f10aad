"""Checks that a validator, given `torchleak schema`, judges scenarios as `torchleak` does.

Usage: python tests/schema.py TORCHLEAK      (needs the jsonschema package)
"""

import json
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import jsonschema  # type: ignore[import-not-found, import-untyped, unused-ignore]

ROOT = Path(__file__).parent.parent
STEP = "step = 'pass'\n"

GOOD = [
    STEP + "iterations = 1e4\nseed = 0\nthreads = 1024\nafter_exit = true\nnote = ''",
    STEP + "params = { step = 2, 'größe' = [1], _x = { a = 1 }, class = 1 }",
    STEP + "expect = [{ verdict = 'leak', when = { torch = '>= 2.1, !=2.3.*', device = 'cuda' } }]",
    STEP + "[variants]",
    STEP + "expect = { max_peak = '2GiB', max_growth = 0, max_time = '5ms' }",
    STEP + "matrix = { batch = [1, 32], dtype = ['float32'] }\ntolerance.rtol = 0",
    "command = ['python', 'a.py']\nrequires = ['b==1']\nenv = { A = 'b', C = 1 }",
    "step = 'y = 1'\noutputs = ['y']\n[variants.a]\ncommand = ['a']",
    "[variants.a]\nstep = 'pass'\n[variants.'b c']\nstep = ''",
]
BAD = [
    "",
    "step = 1",
    "command = []",
    "[variants]",
    "[variants.a]\nstep = 'pass'\n[variants.b]",
    *(
        STEP + line
        for line in [
            "stpe = ''",
            "title = 1",
            "iterations = 0",
            "iterations = 1.5",
            "iterations = '10'",
            "seed = -1",
            "threads = 1025",
            "device = 'gpu'",
            "after_exit = 'yes'",
            "params = 1",
            "params.torch = 1",
            "params.2x = 1",
            "params.a-b = 1",
            "params.setup = 'x = 1'",
            "command = ['python']",
            "requires = 'a'",
            "env.A = true",
            "matrix.a = []",
            "matrix.torch = [1]",
            "tolerance.rtol = -1",
            "expect = {}",
            "expect.max_time = 5",
            "expect = 'leak'",
            "expect.layer = 'heap'",
            "expect = [{ verdict = 'leaks' }]",
            "expect = { verdict = 'leak', when.torch = '~2.3' }",
            "expect = { verdict = 'leak', when.torch = '2.3,' }",
            "expect = { verdict = 'leak', when.device = 'any' }",
            "variants.a = 1",
            "variants.a.title = ''",
            "variants.a.threads = 0",
        ]
    ),
]


def main(torchleak: str) -> int:
    schema = json.loads(subprocess.check_output([torchleak, "schema"]))
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    files = [*ROOT.glob("scenarios/**/*.toml"), ROOT / "src/cli/template.toml"]
    good = GOOD + [file.read_text(encoding="utf-8") for file in files]
    cases = [(text, True) for text in good] + [(text, False) for text in BAD]
    wrong = 0
    with tempfile.NamedTemporaryFile(suffix=".toml") as file:
        for text, is_good in cases:
            Path(file.name).write_text(text, encoding="utf-8")
            parsed = subprocess.run([torchleak, "list", file.name], capture_output=True)
            by_schema = kind(schema).is_valid(tomllib.loads(text))
            if (by_schema, parsed.returncode) != (is_good, 0 if is_good else 2):
                wrong += 1
                print(f"valid by the schema: {by_schema}; exit {parsed.returncode}, for\n{text}\n")
    print(f"{len(good)} good and {len(BAD)} bad scenarios; {wrong} misjudged")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
