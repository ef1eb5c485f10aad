counter = 0

1 + 2 * 3 - 4, 7 / 2, 7 // 2, -7 // 2, 7 % -3, -7 % 3, 2 ** 10, 2 ** -1, -2 ** 2, 7.5 // 2, -7.5 % 2, 2.0 ** 0.5, 4 / 2, 1e3, 1_000, 0x1F, 0b11
5 & 3, 5 | 3, 5 ^ 3, ~5, 1 << 40, -17 >> 2, True + True, True & False, -True, (255).bit_length(), (2.0).is_integer()
(1 + 2j) * (3 - 1j), (1 + 2j) / 2j, abs(3 + 4j), complex(1, 2).conjugate(), 1j ** 2 == -1
1 < 2 < 3, 1 < 2 > 3, 1 == 1.0, 1 != True, "a" < "b", (1, 2) < (1, 3), [1] < [1, 0], None is None, [] is not [], math.nan == math.nan, 2**53 + 1 == 2.0**53
0 or "a", 1 and [], None or 0, not [], not "a", 1 if [] else 2, [bool(x) for x in (0, 0.0, "", (), {}, set(), range(0), None, [0], -1)]
int(-2.7), int("42"), int(True), float("1e-3"), float("inf"), float(2), str(1.0), str(None), round(2.5), round(3.5), round(-1.256, 2), divmod(-7, 2), pow(2, 5), abs(-3)
[repr(x) for x in (0.1, 1e16, 1e15, 1e-5, 0.0001, -0.0, 1 / 3, 1e100, 123456789.125, "a'b", 'a"b\n', (1,), (), {1: [None]}, set(), range(3), slice(1, 2), ..., 1 + 2j)]
f"{1.23456:.2f}|{42:5d}|{42:<5}|{42:^6}|{7:03}|{0.256:.1%}|{12345.678:.3e}|{1234567:,}|{255:x}|{'a':>3}|{'a'!r}|{1.5:+g}|{2.5:{6}.{2}f}|{{}}|{1 + 1 = }"
"{} {name} {:.1f}".format(1, 2.55, name="x"), "{1}{0}".format("a", "b"), "%d %s %.2f %5d%%" % (1, "a", 2.5, 3), "%s" % 1.5
"a,b".split(","), " a  b ".split(), "-".join(["a", "b"]), " a ".strip(), "Ab".lower(), "Ab".upper(), "abab".replace("a", "c"), "abc".startswith("ab"), "abc".endswith(("x", "c"))
"abc"[1], "abc"[::-1], "ab" * 2, "a" + "b", "b" in "abc", len("héé"), "héé"[1:], list("ab"), "abc".find("c"), "aab".count("a"), "12".isdigit(), "a" "b"
[(x[1], x[-1], x[1:3], x[::2], x[::-1], x[4:1:-2], x[9:], x[-9:2]) for x in ([0, 1, 2, 3, 4], (0, 1, 2, 3, 4), "01234", range(5))]
[1] + [2], [0] * 3, 2 * (1,), [1] * -1, 2 in [1, 2], 3 not in (1, 2), [1, 2].index(2), (1, 1).count(1), [*range(2), *"a"], (*[1], 2), {**{1: 2}, 3: 4}, {*[1, 1]}
list(range(5, 0, -2)), len(range(0, 10, 3)), 4 in range(0, 9, 2), list(reversed(range(3))), list(enumerate("ab", 1)), list(zip([1, 2, 3], "ab")), list(zip())
min(3, 1), max([1, 5]), min("bb", "a", key=len), max([], default=0), max(1, 1.0), sum([1, 2.5]), sum([[1], [2]], []), any(x > 1 for x in [1, 2]), all([])
sorted([3, 1, 2], reverse=True), sorted(["bb", "a", "cc"], key=len, reverse=True), sorted({2: 0, 1: 0}), list(map(lambda a, b: a + b, [1], [2])), list(filter(None, [0, 1]))
{1, 2} | {3}, {1, 2} & {2}, {1, 2} - {2}, {1} <= {1, 2}, {1: "a", 1.0: "b", True: "c"}, {(1, "a"): 2}[1, "a"], dict(a=1), dict([(1, 2)]), dict(zip("ab", [1, 2])), {1: 2} == {1: 2}
[x * y for x in range(3) if x for y in range(x)], [[y for y in range(x)] for x in range(3)], {x: x * x for x in range(3)}, {x % 2 for x in range(5)}, [y for x in [1, 2] if (y := x * 2) > 2]
isinstance(True, int), isinstance(1, (str, float)), type(1) is int, type(1.0).__name__, type([]) == list, issubclass(bool, int), callable(len), callable(1), isinstance(None, object)

def test_assignment():
    a = b = [1]
    (x, y), *rest, z = (1, 2), 3, 4, 5
    x, y = y, x
    [u, v] = "ab"
    count: int = 3
    a += [2]
    pair = alias = (1,)
    pair += (2,)
    return b, x, y, rest, z, u, v, count, pair, alias

def test_evaluation_order():
    seen = []
    def note(x):
        seen.append(x)
        return x
    table = {0: 0}
    table[note(0)] += note(1)
    table[note(2)] = note(3)
    note(4) < note(3) < note(9)
    note(0) and note(9)
    dict(a=note(5), b=note(6))
    return seen, table

def test_lists():
    x = [3, 1, 2]
    x.append(5)
    x.extend(range(2))
    x.insert(-1, 9)
    x.remove(1)
    popped = x.pop(), x.pop(0)
    x[1:2] = [7, 8]
    x[::2] = [0] * len(x[::2])
    del x[0]
    y = x.copy()
    y.sort(key=lambda v: -v)
    x.reverse()
    del y[1:]
    return x, y, popped

def test_dicts_and_sets():
    d = {"a": 1, "b": 2}
    d["c"] = d.pop("a")
    d.update({"b": 5}, e=6)
    d.setdefault("f", []).append(1)
    del d["e"]
    s = {1}
    s.add(2)
    s.update([3])
    s.discard(9)
    s.remove(1)
    return d.copy(), list(d.keys()), list(d.items()), d.get("z", 0), "b" in d, d.popitem(), s

def test_loops():
    seen = []
    for x in range(9):
        if x == 1:
            continue
        elif x == 3:
            break
        seen.append(x)
    else:
        seen.append("not reached")
    while x:
        x -= 1
    else:
        seen.append("done")
    for item in seen:
        if len(seen) < 5:
            seen.append(item)
    assert seen, "never shown"
    return seen, x

def test_arguments():
    def f(a, b=2, /, c=3, *rest, d, e=5, **more):
        return a, b, c, rest, d, e, more
    def shared(items=[]):
        items.append(1)
        return len(items)
    def nothing():
        pass
    return f(1, d=4), f(*range(5), **{"d": 0, "z": 9}), f(1, c=0, d=1, a=7), shared(), shared(), nothing(), (lambda *a, k=1: (a, k))(1, k=2)

def test_scopes():
    global counter
    counter += 1
    total = 0
    def add(amount):
        nonlocal total
        total += amount
    add(2)
    add(3)
    late = [lambda: x for x in range(3)]
    early = [lambda x=x: x for x in range(3)]
    x = "outer"
    [x for x in range(2)]
    def factorial(k):
        return 1 if k < 2 else k * factorial(k - 1)
    return counter, total, [f() for f in late], [f() for f in early], x, factorial(10)

def test_generators_are_lazy():
    seen = []
    squares = (seen.append(x) or x * x for x in range(4))
    before = list(seen)
    first = next(squares)
    pairs = zip(squares, map(seen.append, "ab"))
    return before, first, list(seen), list(pairs), seen, next(iter([]), "empty")

def test_decorators():
    def tagged(tag):
        return lambda f: lambda *args: (tag, f(*args))
    @tagged("outer")
    @tagged("inner")
    def f(x):
        return x
    return f(1)

def test_classes():
    class Base:
        made = 0
        def __init__(self, x):
            self.x = x
            Base.made += 1
        def who(self):
            return ["base"]
        @property
        def double(self):
            return self.x * 2
        @double.setter
        def double(self, value):
            self.x = value // 2
        @staticmethod
        def fixed(y):
            return y
        @classmethod
        def make(cls):
            return cls(1)
    class Left(Base):
        def who(self):
            return ["left"] + super().who()
    class Right(Base):
        def who(self):
            return ["right"] + super().who()
    class Both(Left, Right):
        pass
    both = Both.make()
    both.double += 8
    setattr(both, "y", 1)
    method = both.who
    return method(), Base.who(both), both.fixed(3), vars(both), both.made, type(both).__name__, both.__class__ is Both, isinstance(both, Right), getattr(both, "z", None), hasattr(both, "y")

def test_special_methods():
    class Box:
        def __init__(self, *items):
            self.items = list(items)
        def __len__(self):
            return len(self.items)
        def __getitem__(self, index):
            return self.items[index]
        def __setitem__(self, index, value):
            self.items[index] = value
        def __delitem__(self, index):
            del self.items[index]
        def __call__(self, x):
            return x + len(self)
        def __add__(self, other):
            return Box(*self.items, other)
        def __rmul__(self, count):
            return Box(*self.items * count)
        def __neg__(self):
            return Box(*self.items[::-1])
        def __eq__(self, other):
            return self.items == other.items
        def __lt__(self, other):
            return len(self) < len(other)
        def __getattr__(self, name):
            return name.upper()
        def __repr__(self):
            return f"Box{self.items}"
    box = Box(1, 2, 3)
    box[0] = 7
    del box[1]
    box += 4
    return list(box), 7 in box, box[1:], box(1), repr(-(2 * box)), box != Box(), bool(Box()), box.missing, str(sorted([box, Box(0)]))

def test_with():
    seen = []
    class Guard:
        def __init__(self, name):
            self.name = name
        def __enter__(self):
            seen.append("enter " + self.name)
            return self.name
        def __exit__(self, kind, value, trace):
            seen.append((self.name, kind))
    for _ in range(2):
        with Guard("a") as a, Guard("b") as b:
            seen.append(a + b)
            break
    return seen

def test_a_class_that_changes_after_a_lookup():
    class Base:
        a, b = "base a", "base b"
    class Derived(Base):
        pass
    one, seen = Derived(), []
    def look():
        seen.append((one.b, getattr(one, "a", None), getattr(one, "c", None)))
    look()
    Base.c = "base c"
    look()
    Derived.b = "derived b"
    look()
    del Base.a
    look()
    one.b = "own b"
    look()
    del one.b, Derived.b
    Base.b = "new b"
    look()
    return seen

def test_one_name_in_different_places():
    class Bag:
        pass
    first, second = Bag(), Bag()
    first.x, first.y, second.y, second.x = 1, 2, 3, 4
    seen = [(bag.x, bag.y) for bag in (first, second, first)]
    del first.x
    return seen, first.y, hasattr(first, "x"), [d["k"] for d in ({"k": 1, "j": 2}, {"j": 3, "k": 4})]

def test_arguments_that_call_and_rebind():
    def gather(a, b=2, *rest, c=3, **more):
        return a, b, rest, c, more
    def only_named(a, *, b=5):
        local = a + b
        return local
    def twice(n):
        return sum(only_named(k, b=only_named(n)) for k in range(n))
    x = 1
    return gather(x, (x := 7), x, c=twice(3), d=[twice(k) for k in range(3)]), gather(0), only_named(1), gather(*range(3000))[2][-1]

def test_a_list_that_grows_during_its_loop():
    items = [1]
    for item in items:
        if item < 5:
            items.append(item + 1)
    else:
        items.append(None)
    return items
