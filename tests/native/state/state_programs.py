"""Programs whose surroundings change, as source text."""

MODEL = """
class Base:
    scale = 2.0
    def helper(self, x): return self.scale * x
class Model(Base):
    def __init__(self): self.k, self.w, self.mode = 1.5, np.ones(3), "a"
    @property
    def twice(self): return 2 * self.k
    def __mul__(self, x): return self.w * x * GAIN
    def loss(self, x): return self.helper(x) * self.twice + self * x + (self.mode == "a")
GAIN = 3.0
model = Model()
f = model.loss
"""
NAMESPACE = "p = types.SimpleNamespace(k=1.0)\n"
# Each is what defines `f`, and a change that depends on the round `n`.
CHANGES = {
    "float": ("k = 1.0\ndef f(x): return k * x**2", "k = n / 3"),
    "int": ("k = 1\ndef f(x): return x**k", "k = n"),
    "int as a count": ("k = 1\ndef f(x): return sum(x * i for i in range(k + 1))", "k = n"),
    "float into math": ("k = 1.0\ndef f(x): return math.sin(k) * x", "k = n / 3"),
    "float to array": ("k = 1.0\ndef f(x): return k * x", "k = np.full(3, n / 3) if n % 2 else n / 3"),
    "flag": ("on = False\ndef f(x): return x * x if on is True else x", "on = not on"),
    "helper": ("g = np.sin\ndef f(x): return g(x)", "g = lambda x, n=n: n * x"),
    "helper's global": ("k = 1.0\ndef g(x): return k * x\ndef f(x): return g(x)", "k = n / 3"),
    "code": ("def f(x): return x", "f.__code__ = eval(f'lambda x: {n} * x').__code__"),
    "default": ("def f(x, k=1.0): return k * x", "f.__defaults__ = (n / 3,)"),
    "keyword default": ("def f(x, *, k=1.0): return k * x", "f.__kwdefaults__['k'] = n / 3"),
    "function attribute": ("def f(x): return f.k * x\nf.k = 1.0", "f.k = n / 3"),
    "builtin": ("def f(x): return abs(-x)", "abs = lambda x, n=n: n * x"),
    "cell": (
        "def make(k):\n def f(x): return k * x\n def put(v):\n  nonlocal k; k = v\n return f, put\n"
        "f, put = make(1.0)",
        "put(n / 3)",
    ),
    "recursive closure": (
        "def make(a):\n def f(x, d=2): return a * f(x, d - 1) if d else x\n return f\n"
        "a = np.ones(3)\nf = make(a)",
        "a += 1",
    ),
    "refilled": ("a = np.ones(3)\ndef f(x): return (x - a) ** 2 * a.mean()", "a[1] = n"),
    "refilled through its base": ("b = np.ones(9)\na = b[::3]\ndef f(x): return a * x", "b[3] = n"),
    "sign of zero": ("a = np.zeros(3)\ndef f(x): return np.copysign(x, a)", "a *= -1"),
    "reshaped in place": (
        "a = np.arange(3.0)\ndef f(x): return np.sum(a * x) * x",
        "a.resize((*a.shape, 1), refcheck=False)",
    ),
    "column": ("b = np.ones((3, 2))\na = b[::-1, 1]\ndef f(x): return a * x", "b[0, 1] = n"),
    "block": ("b = np.ones((3, 4))\na = b[:, 1:3]\ndef f(x): return a.sum(1) * x", "b[2, 2] = n"),
    "narrow column": ("b = np.ones((3, 2), 'f4')\na = b[:, 1]\ndef f(x): return a * x", "b[2, 1] = n"),
    "long list": ("a = [1.0] * 3000\ndef f(x): return sum(a) * x", "a[-1] = n / 3"),
    "long list, longer": ("a = [1.0] * 3000\ndef f(x): return sum(a) * x", "a += [1.0] * 999"),
    "large, with a view": (
        "v = LARGE[0]\ndef f(x):\n old = v.copy()\n v[:] = 7\n y = LARGE[0] * x\n v[:] = old\n return y",
        "",
    ),
    "caught around a library": (
        "import json\nk = 1.0\ndef f(x):\n try: return len(json.dumps(k)) * x\n"
        " except Exception: return 0 * x",
        "k = n / 7",
    ),
    "caught in every call": (
        "k = 1.0\ndef f(x):\n try: return len(k) * x\n except TypeError: return k * x",
        "k = n / 3",
    ),
    "cached result": ("@functools.cache\ndef a(): return np.ones(3)\ndef f(x): return a() * x", "a()[0] = n"),
    "cache, cleared late": (
        "k = 1.0\n@functools.lru_cache\ndef g(i): return k * i\ndef f(x): return g(2) * x",
        "if n == 3: g.cache_clear()\nelse: k = n / 3",
    ),
    "cached method": (
        "class A:\n @functools.cache\n def c(self): return 2 * self.w[0]\n"
        " def f(self, x): return self.c() * x + self.w[0]\na = A()\na.w = LARGE\nf = a.f",
        "a.w[0] = n",
    ),
    "items as attributes": (
        "class B(dict): pass\nb = B(k=1.0)\nb.__dict__ = b\ndef f(x): return b.k * x",
        "b.k = n / 3",
    ),
    "attrgetter": (
        NAMESPACE + "import operator\nk = operator.attrgetter('k')\ndef f(x): return k(p) * x",
        "p.k = n / 3",
    ),
    "getattr passed on": (
        NAMESPACE + "def f(x): return functools.reduce(getattr, 'k'.split(), p) * x",
        "p.k = n / 3",
    ),
    "pattern": (NAMESPACE + "def f(x):\n match p:\n  case object(k=k): return k * x", "p.k = n / 3"),
    "field of a format": (NAMESPACE + "def f(x): return float('{0.k}'.format(p)) * x", "p.k = n / 3"),
    "entry by its key": ("p = {'k': 1.0}\ndef f(x): return p['k'] * x", "p['k'] = n / 3"),
    "entries by key and whole": (
        "p = q = {'k': 1.0, 'j': 1.0}\ndef f(x): return p['k'] * x + sum(q.values())",
        "p['j'] = n / 3",
    ),
    "import by text": (
        "import importlib\nm = sys.modules['a_users_settings'] = types.ModuleType('a_users_settings')\n"
        "m.k = 1.0\ndef f(x): return importlib.import_module('a_users_settings').k * x",
        "m.k = n / 3",
    ),
    "future": (
        "import concurrent.futures as c\na = c.Future()\na.set_result(np.ones(3))\n"
        "def f(x): return a.result() * x",
        "a.result()[0] = n",
    ),
    "a frame's own attribute": (
        "import pandas as pd\nt = pd.DataFrame()\nt.gain = 1.0\ndef f(x): return t.gain * x",
        "t.gain = n / 3",
    ),
    "one data set or another": (
        "a, b = LARGE, LARGE**2\ndata = b\ndef f(x): return np.sum(np.log(data) @ x) + np.sum(a @ x)",
        "data = (a, b)[n % 2]",
    ),
    "global set for a while": (
        "k = 1.0\ndef g(x): return k * x\n"
        "def f(x):\n global k\n old, k = k, 5.0\n y = g(x) * LARGE[0]\n k = old\n return y",
        "k = n / 3",
    ),
    "attribute of a wrapper": (
        "@duals.jit\ndef g(x): return g.k * x\ng.k = 1.0\ndef f(x): return g(x)",
        "g.k = n / 3",
    ),
    "attribute of a partial": (
        "g = functools.partial(np.dot, LARGE)\ng.k = 1.0\ndef f(x): return g(x)[:3] * getattr(g, 'k', 9)",
        "g.k = n / 3",
    ),
    "cached by an equal key": (
        "@dataclasses.dataclass(frozen=True)\nclass G: a: object = dataclasses.field(compare=False)\n"
        "@functools.cache\ndef w(g): return 2 * g.a\ng = G(LARGE)\ndef f(x): return w(g)[0] * x",
        "assert type(w(g)) is np.ndarray",
    ),
    "indices": ("a = np.array([0, 1, 2])\ndef f(x): return x[a] ** 2 * x", "a[0] = n % 3"),
    "mask": ("a = np.array([True, False, True])\ndef f(x): return np.sum(x[a]) * x", "a[1] = n % 2"),
    "large": ("def f(x): return np.tanh(LARGE @ x / 9)[:3]", "LARGE[0] += 1"),
    "large, rebound": ("def f(x): return np.tanh(LARGE @ x / 9)[:3]", "LARGE = LARGE[1:] + 1"),
    "large, reduced": ("def f(x): return LARGE.mean() * x", "LARGE[700] += 1"),
    "large, converted": ("def f(x): return np.asarray(LARGE, float)[5] * x", "LARGE[5] += 1"),
    "large, as floats": ("def f(x): return math.sin(LARGE[5, 0]) * x", "LARGE[5] += 1"),
    "large, by columns": ("a = LARGE.T\ndef f(x): return (x @ a)[:3]", "LARGE[1] += 1"),
    "large, strided": ("a = np.tile(LARGE, 2)[:, ::2]\ndef f(x): return (a @ x)[:3]", "a[1] += 1"),
    "large, in a method": (
        "class A:\n def g(self, x): return (LARGE @ x)[:3]\na = A()\ndef f(x): return a.g(x) + LARGE[1] * x",
        "LARGE[:2] += 1",
    ),
    "large, in a partial": ("f = functools.partial(lambda a, x: (a @ x)[:3], LARGE)", "LARGE[1] += 1"),
    "large, as a key": (
        "class A: pass\na = A()\na.w, by = LARGE, {a: 2.0}\ndef f(x): return a.w[0] * x * by.get(a, 5.0)",
        "LARGE[0] += 1",
    ),
    "attribute": (MODEL, "model.k = n / 3"),
    "attribute's array": (MODEL, "model.w[0] = n"),
    "attribute's text": (MODEL, "model.mode = 'ab'[n % 2 - 1]"),
    "operator's global": (MODEL, "GAIN = n / 3"),
    "class attribute": (MODEL, "Base.scale = n / 3"),
    "hidden by a subclass": (MODEL, "Model.scale = n / 3"),
    "hidden by an instance": (MODEL, "model.helper = lambda x, n=n: n * x"),
    "method": (MODEL, "Base.helper = lambda self, x, n=n: n * x"),
    "operator": (MODEL, "Model.__mul__ = lambda self, x, n=n: n * x"),
    "class": (MODEL, "model.__class__ = type('Other', (Model,), {'scale': n / 3})"),
    "whole dict": (MODEL, "model.__dict__ = vars(model) | {'k': n / 3}"),
    "slots": (
        "@dataclasses.dataclass(slots=True)\nclass P: k: float\np = P(1.0)\ndef f(x): return p.k * x",
        "p.k = n / 3",
    ),
    "frozen, rebound": (
        "@dataclasses.dataclass(frozen=True)\nclass P: k: float\np = P(1.0)\ndef f(x): return p.k * x",
        "p = P(n / 3)",
    ),
    "constructor": (
        "k = 1.0\nclass A:\n def __init__(self, x): self.y = k * x\ndef f(x): return A(x).y",
        "k = n / 3",
    ),
    "computed name": (
        "p = types.SimpleNamespace(k0=1.0, k1=2.0)\n"
        "def f(x): return sum(getattr(p, f'k{i}') * x for i in (0, 1))",
        "p.k1 = n / 3",
    ),
    "new attribute": (
        "p = types.SimpleNamespace()\ndef f(x): return getattr(p, 'k', 1.0) * x",
        "p.k = n / 3",
    ),
    "globals()": ("k = 1.0\ndef f(x): return globals()['k'] * x", "k = n / 3"),
    "eval": ("k = 1.0\ndef f(x): return eval('k * x')", "k = n / 3"),
    "module": ("m = types.ModuleType('m')\nm.k = 1.0\ndef f(x): return m.k * x", "m.k = n / 3"),
    "local import": (
        "m = sys.modules['a_users_settings'] = types.ModuleType('a_users_settings')\nm.k = 1.0\n"
        "def f(x):\n from a_users_settings import k\n return k * x",
        "m.k = n / 3",
    ),
    "nested entry": (
        "p = {'a': [1.0, {'b': 2.0}]}\ndef f(x): return p['a'][1]['b'] * x",
        "p['a'][1]['b'] = n / 3",
    ),
    "new entry": ("p = {}\ndef f(x): return p.get('k', 1.0) * x", "p['k'] = n / 3"),
    "order": (
        "p = dict(a=1.0, b=2.0, c=3.0)\ndef f(x): return [*p.values()] * x",
        "p[k] = p.pop(k := next(iter(p)))",
    ),
    "ordered": (
        "p = collections.OrderedDict(a=1.0, b=2.0, c=3.0)\ndef f(x): return [*p.values()] * x",
        "p.move_to_end(next(iter(p)))",
    ),
    "longer list": ("p = [1.0]\ndef f(x): return sum(p) * x", "p.append(n / 3)"),
    "rebuilt tree": ("p = [{'w': np.ones(3)}]\ndef f(x): return p[0]['w'] * x", "p = [{'w': p[0]['w'] + 1}]"),
    "set": ("p = {1}\ndef f(x): return len(p) * x", "p.add(n)"),
    "deque": ("p = collections.deque([1.0], 2)\ndef f(x): return sum(p) * x", "p.append(n / 3)"),
    "bound builtin": ("p = {'k': 1.0}\nget = p.get\ndef f(x): return get('k') * x", "p['k'] = n / 3"),
    "weak reference": ("a = np.ones(3)\nr = weakref.ref(a)\ndef f(x): return r() * x", "a += 1"),
    "decorated": ("k = 1.0\n@np.errstate(all='ignore')\ndef f(x): return k * x", "k = n / 3"),
    "single dispatch": (
        "k = 1.0\n@functools.singledispatch\ndef g(a): return k\ndef f(x): return g(1) * x",
        "k = n / 3",
    ),
    "compiled inside": (MODEL + "g = duals.jit(f)\ndef f(x): return g(np.ones(3)) * x", "GAIN = n / 3"),
    "adapted": ("k = 1.0\n@duals.adapt\ndef f(x): return math.sin(k * x[0]) * x", "k = n / 3"),
    "user's rule": (
        "k = 1.0\n@duals.registry.elementwise(lambda y, x: k + 0 * x)\ndef g(x): return k * x\n"
        "def f(x): return g(x)",
        "k = n / 3",
    ),
    "root": (
        "k = 1.0\ndef f(x): return duals.root(lambda z, x: z**3 + k * z - x, np.ones(3), x)",
        "k = n / 3",
    ),
    "environment": (
        "os.environ['A_GAIN'] = '1'\ndef f(x): return int(os.getenv('A_GAIN')) * x",
        "os.environ['A_GAIN'] = str(n)",
    ),
    "polynomial": ("p = np.polynomial.Polynomial([1.0, 2.0])\ndef f(x): return p(x)", "p.coef[1] = n"),
    "sparse": (
        "import scipy.sparse as s\na = s.csr_array(np.eye(3))\ndef f(x): return a @ x",
        "a.data[0] = n",
    ),
    "spline": (
        "import scipy.interpolate as i\ns = i.CubicSpline([0, 1, 2], [1, 3, 2])\ndef f(x): return s(0.5) * x",
        "s.c[...] += 1",
    ),
    "pandas": (
        "import pandas as pd\nt = pd.DataFrame({'a': np.ones(3)})\ndef f(x): return t['a'].to_numpy() * x",
        "t.loc[1, 'a'] = n",
    ),
    "network": (
        "f = duals.nn.Network.random([3, 4, 3], ['tanh', 'identity'])",
        "duals.nn.train(f, np.eye(3), np.eye(3), epochs=1)",
    ),
}

# Functions that change what they read.
STATEFUL = {
    "counter": "calls = 0\ndef f(x):\n global calls\n calls += 1\n return calls * x",
    "attribute": "class A:\n n = 0\n def f(self, x):\n  self.n += 1\n  return self.n * x\nf = A().f",
    "class attribute": "class A: n = 0\ndef f(x):\n A.n += 1\n return A.n * x",
    "running mean": "s = {'m': 0.0}\ndef f(x):\n s['m'] = 0.9 * s['m'] + x\n return s['m']",
    "previous input": (
        "p = types.SimpleNamespace()\ndef f(x):\n y = x - getattr(p, 'x', 0)\n p.x = x\n return y"
    ),
    "history": "h = []\ndef f(x):\n h.append(x[0])\n return sum(h) * x",
    "array": "a = np.zeros(3)\ndef f(x):\n a[:] += x\n return a",
    "large array": "def f(x):\n LARGE[0] += x\n return LARGE[0]",
    "large array and counter": "n0 = [0]\ndef f(x):\n n0[0] += 1\n return LARGE[n0[0]] * x",
    "queue": "q = collections.deque(range(99))\ndef f(x): return q.popleft() * x",
    "then fails to trace": (
        "n0 = [0]\ndef f(x):\n n0[0] += 1\n return n0[0] * hash(type(x) is int) + n0[0] * x.view('i8') * 0"
    ),
    "counter, and an error of tracing": (
        "import scipy\nk = 0\ndef f(x):\n global k\n k += 1\n"
        " try: return k * scipy.stats.norm.logpdf(x)\n except Exception: return -np.inf"
    ),
    "counter after an error of tracing": (
        "import scipy\nk = 0\ndef f(x):\n global k\n"
        " try: y = scipy.stats.norm.logpdf(x)\n except Exception: return -np.inf\n k += 1\n return k * y"
    ),
    "frozen": ("class A: pass\na = A()\ndef f(x):\n object.__setattr__(a, 'last', 2 * x)\n return x"),
    "iterator": "c = itertools.count()\ndef f(x): return next(c) * x",
    "generator": "c = (i * i for i in range(99))\ndef f(x): return next(c) * x",
    "Generator": "r = np.random.default_rng(0)\ndef f(x): return r.normal(size=3) * x",
    "Generator and large": "r = np.random.default_rng(0)\ndef f(x): return LARGE[r.integers(99)] * x",
    "Generator by value": "r = np.random.default_rng(0)\ndef f(x): return r.normal(x)",
    "RandomState": "r = np.random.RandomState(0)\ndef f(x): return r.randn() * x",
    "spawned": "r = np.random.default_rng(0)\ndef f(x): return r.spawn(1)[0].normal() * x",
    "np.random": "def f(x): return np.random.normal() * x",
    "random": "def f(x): return random.gauss(0, 1) * x",
    "scipy.stats": "import scipy\ndef f(x): return scipy.stats.norm.rvs() * x",
    "pandas": "import pandas as pd\ns = pd.Series(np.arange(99.0))\ndef f(x): return s.sample(1).item() * x",
}

# Changes that only the plain call can follow.
HIDDEN = {
    "query": (
        "import pandas as pd\nt, k = pd.DataFrame({'a': np.ones(3)}), 1\n"
        "def f(x): return t.eval('a * @k').to_numpy() * x",
        "k = n",
    ),
    "shared value": (
        "import multiprocessing as m\nv = m.Value('d', 1)\ndef f(x): return v.value * x",
        "v.value = n",
    ),
    "subclasses": (
        "class A: pass\nall = []\ndef f(x): return len(A.__subclasses__()) * x",
        "all.append(type('B', (A,), {}))",
    ),
    "caught around a library": (
        "import scipy\ndef f(x):\n try: return scipy.stats.kstwo.sf(x / 9, 5)\n except Exception: return -1",
        "",
    ),
    "class": ("def f(x): return x * (x.__class__ is np.ndarray)", ""),
}
