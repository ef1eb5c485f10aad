//! Objects die when Python's would, so the interpreter itself never looks like a leak.

use crate::sandbox::{Sandbox, scenario};

/// Each is a step that leaves nothing behind in Python.
const CLEAN_STEPS: [(&str, &str); 11] = [
    ("list-in-itself", "a = [torch.ones(1000)]\na.append(a)"),
    ("parent-and-child", "class Node: pass\na, b = Node(), Node()\na.child, b.parent, b.data = b, a, torch.ones(1000)"),
    (
        "recursive-closure",
        "def outer(t):\n    def inner(n): return t if n == 0 else inner(n - 1)\n    return inner(3)\nouter(torch.ones(1000))",
    ),
    (
        "class-with-super",
        "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n        self.fc = nn.Linear(30, 30)\n        self.act = self.forward\n    def forward(self, x): return self.fc(x)\nNet()(torch.ones(30))",
    ),
    ("fresh-names", "getattr(torch.ones(1), f'missing_{i % 1000:04}', None)\nd = {f'{i:06}': 1}"),
    ("one-long-call", "def count(*items): return len(items)\ncount(*range(50_000 if i == 60 else 1))"),
    ("one-deep-call", "def down(n, a=0, b=0, c=0, d=0): return n and down(n - 1)\ndown(900 if i == 60 else 1)"),
    ("unfinished-generator", "g = (torch.ones(1000) for _ in range(9))\nnext(g)"),
    ("every-keyword-once", "torch.ones(4).sum(**{'dim' if i % 2 else 'axis': 0})"),
    ("printing", "print(f'{torch.rand(()):.3f}', end='')"),
    (
        "fresh-optimizer",
        "w = torch.ones(1000, requires_grad=True)\no = torch.optim.Adam([w])\ns = torch.optim.lr_scheduler.StepLR(o, 2)\nw.sum().backward()\no.step()\ns.step()",
    ),
];

#[test]
fn cycles_closures_and_caches_of_the_interpreter_are_not_growth() {
    let variants: String =
        CLEAN_STEPS.iter().map(|(name, step)| format!("[variants.{name}]\nstep = '''\n{step}'''\n")).collect();
    let summary = Sandbox::with(&format!("iterations = 120\n{variants}")).run(&[]).exits(0).json();
    for case in summary["cases"].as_array().unwrap() {
        assert!(
            case["verdict"] == "flat" && case["growth"]["tensor"] == 0.0 && case["growth"]["heap"] == 0.0,
            "{case:#}"
        );
    }
}

#[test]
fn a_value_dies_with_its_last_reference_and_a_live_cycle_survives_collection() {
    let setup = "\
def held(): return torch.cuda.memory_allocated()
def make(): return torch.ones(256, device=device)
def use(t): return held()
seen = [use(make()), held()]
x = make(); y = x; del x; seen.append(held())
y = None; seen.append(held())
[t for t in [make()]]; seen.append(held())
for t in [make(), make()]: pass
seen.append(held())
ring = [t]; ring.append(ring); del t; gc.collect(); seen.append(held())
del ring; seen.append(held()); gc.collect(); seen.append(held())
class Forgets(nn.Module):
    def forward(self, t): del t; return held()
seen += [Forgets()(make()), Forgets().forward(make()), held()]
print(seen)";
    let sandbox = Sandbox::with(&format!("device = 'cuda'\n{}", scenario(20, setup, "pass")));
    let output = sandbox.run(&[]).exits(0);
    assert_eq!(
        output.stderr.matches("[1024, 0, 1024, 0, 0, 1024, 1024, 1024, 0, 1024, 0, 0]").count(),
        1,
        "{}",
        output.stderr
    );
}
