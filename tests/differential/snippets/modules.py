import copy
from collections import OrderedDict

class Block(nn.Module):
    def __init__(self, width):
        super(Block, self).__init__()
        self.linear = nn.Linear(width, width)
        self.scale = nn.Parameter(torch.ones(width))
        self.register_buffer("calls", torch.zeros((), dtype=torch.long))
        self.register_buffer("last", torch.zeros(width), persistent=False)
        self.register_parameter("absent", None)
        self.plain = torch.ones(width)

    def forward(self, x, shift=0):
        self.calls += 1
        self.last = x.detach()
        return self.linear(x) * self.scale + shift

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = Block(2)
        self.add_module("norm", nn.BatchNorm1d(2))
        self.rest = nn.ModuleList([Block(2), nn.ReLU()])
        self.register_module("again", self.first)
        self.tied = self.first.scale

    def forward(self, x):
        x = self.norm(self.first(x))
        for module in self.rest:
            x = module(x)
        return self.again(x) + self.tied

def names(pairs):
    return [name for name, _ in pairs]

def kinds(modules):
    return [type(module).__name__ for module in modules]

layer(Net(), r(3, 2))
[(names(m.named_parameters()), names(m.named_buffers()), names(m.named_children()), names(m.named_modules()), kinds(m.children()), kinds(m.modules())) for m in [Net()]]
[(list(m.parameters()), list(m.parameters(recurse=False)), list(m.buffers()), next(m.parameters()).device, names(m.named_parameters("top", remove_duplicate=False))) for m in [Net()]]
[(m.get_submodule("rest.0") is m.rest[0], m.get_parameter("first.scale") is m.tied, m.get_buffer("norm.running_var"), list(m._modules), m.first.absent) for m in [Net()]]
[[x.training for x in m.modules()] for m in [Net(), Net().eval(), Net().eval().train(), Net().train(False)]], [w.requires_grad for w in Net().requires_grad_(False).parameters()]
Net().double().state_dict(), Net().half().float().state_dict(), Net().bfloat16().state_dict(), Net().to(device).cpu().state_dict(prefix="a.", keep_vars=True)
Net().to("cpu", torch.float64).state_dict(), Net().to(r(1).half()).state_dict(), nn.Conv2d(2, 2, 2).to(memory_format=torch.channels_last).weight
nn.Parameter(r(2)), nn.Parameter(r(2), requires_grad=False), nn.Parameter(), [(isinstance(w, nn.Parameter), isinstance(w, torch.Tensor), isinstance(w * 2, nn.Parameter), isinstance(w.data, nn.Parameter)) for w in [nn.Parameter(r(1))]]
repr(nn.Sequential(nn.Linear(1, 2), nn.Sequential(nn.Tanh()))), nn.Linear(1, 2, False).extra_repr(), Block(1).forward(r(1))

def test_conversion_keeps_parameters():
    model = Block(2)
    weight = model.linear.weight
    model(r(2)).sum().backward()
    model.to(dtype=torch.float64)
    return model.linear.weight is weight, weight, weight.grad, model.calls, model.last, model.plain

def test_zero_grad():
    model = Block(2)
    model(r(2)).sum().backward(create_graph=True)
    model.zero_grad(set_to_none=False)
    zeroed = [w.grad for w in model.parameters()]
    model.zero_grad()
    return zeroed, [w.grad for w in model.parameters()]

def test_apply():
    order = []
    def reset(module):
        order.append(type(module).__name__)
        if isinstance(module, nn.Linear):
            nn.init.normal_(module.weight)
            module.bias.data.fill_(0.5)
    return Net().apply(reset).state_dict(), order

def test_replace_and_delete():
    model = Block(2)
    model.linear = nn.Linear(2, 1)
    model.absent = nn.Parameter(r(1))
    del model.scale
    return names(model.named_parameters()), hasattr(model, "scale")

def test_load_state_dict():
    model, state = Net(), Net().state_dict()
    model.load_state_dict(state)
    del state["tied"]
    state["extra"] = r(1)
    result = Net().load_state_dict(state, strict=False)
    return model.state_dict(), result.missing_keys, result.unexpected_keys

def test_hooks():
    model, seen = Block(2), []
    keep = model.register_forward_hook(lambda module, args, output: seen.append((module is model, args, output)))
    double = model.register_forward_pre_hook(lambda module, args: args[0] * 2)
    model.register_forward_hook(lambda module, args, kwargs, output: output + kwargs["shift"], prepend=True, with_kwargs=True)
    model.register_forward_pre_hook(lambda module, args, kwargs: (args, {"shift": 3}), with_kwargs=True)
    first = model(r(2))
    keep.remove()
    double.remove()
    return first, model(r(2)), seen

def test_sequential():
    model = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 2))
    model.append(nn.Tanh()).extend([nn.ELU()])
    model.insert(1, nn.Dropout())
    model[2] = nn.GELU()
    del model[-1]
    named = nn.Sequential(OrderedDict([("a", nn.Linear(2, 2)), ("b", nn.Sigmoid())]))
    named.add_module("c", nn.Linear(2, 1))
    return len(model), kinds(model), names(model[2:].named_children()), kinds(model + named), layer(model, r(2)), layer(named, r(2)), named.a is named[0]

def test_module_list():
    modules = nn.ModuleList(nn.Linear(1, 1) for _ in range(2))
    modules += [nn.ReLU(), nn.Tanh()]
    popped = modules.pop(0)
    return kinds([popped, modules[-1]]), kinds(modules[1:]), kinds(reversed(modules)), modules.state_dict(), len(nn.ModuleList())

def test_module_dict():
    modules = nn.ModuleDict({"b": nn.Linear(1, 1), "a": nn.ReLU()})
    modules["c"] = nn.Linear(1, 2)
    modules.update([("d", nn.Tanh())])
    del modules["a"]
    return list(modules), list(modules.keys()), kinds(modules.values()), names(modules.items()), "b" in modules, kinds([modules.pop("d"), modules["c"]]), modules.state_dict()

def test_parameter_containers():
    listed = nn.ParameterList([nn.Parameter(r(1)), r(2)])
    listed.append(nn.Parameter(r(3)))
    keyed = nn.ParameterDict({"b": nn.Parameter(r(1)), "a": r(2)})
    keyed["c"] = nn.Parameter(r(1))
    return list(listed), listed[1], len(listed[1:]), listed.state_dict(), keyed["a"], keyed.state_dict()

def test_deepcopy():
    model = Net()
    model(r(3, 2)).sum().backward()
    twin = copy.deepcopy(model)
    nn.init.zeros_(model.tied)
    return twin.tied is twin.first.scale, twin.again is twin.first, twin.tied.grad, layer(twin, r(3, 2)), copy.copy(model).first is model.first

def test_clipping():
    model = Net()
    model(r(3, 2)).sum().backward()
    norms = [nn.utils.clip_grad_norm_(model.parameters(), 5), nn.utils.clip_grad_norm_(model.tied, 0.5, math.inf), nn.utils.clip_grad_norm_([], 1)]
    nn.utils.clip_grad_value_(model.parameters(), 0.4)
    return norms, [w.grad for w in model.parameters()]

def test_parameter_vectors():
    model = nn.Linear(2, 2)
    before = nn.utils.parameters_to_vector(model.parameters())
    nn.utils.vector_to_parameters(r(6), model.parameters())
    return before, model.state_dict()

[f(nn.Parameter(r(4, 3))) for f in (nn.init.uniform_, nn.init.normal_, nn.init.ones_, nn.init.zeros_, nn.init.eye_, nn.init.trunc_normal_, nn.init.orthogonal_)]
[f(r(4, 3, 2)) for f in (nn.init.xavier_uniform_, nn.init.xavier_normal_, nn.init.kaiming_uniform_, nn.init.kaiming_normal_, nn.init.dirac_, nn.init.orthogonal_)]
nn.init.uniform_(r(3), -2, 2), nn.init.normal_(r(3), 1, std=0.1), nn.init.constant_(r(3), 2), nn.init.sparse_(r(4, 3), 0.5), nn.init.dirac_(r(4, 2, 3, 3), 2), nn.init.orthogonal_(r(2, 3), 2)
nn.init.xavier_uniform_(r(2, 3), gain=2), nn.init.kaiming_normal_(r(2, 3), mode="fan_out", nonlinearity="relu"), nn.init.normal_(r(3), generator=torch.Generator().manual_seed(1))
nn.init.trunc_normal_(r(40), 0, 1, -0.5, 0.5), nn.init.trunc_normal_(r(40), 0, 1, 1, 3), nn.init.trunc_normal_(r(4), std=0.02)
[nn.init.calculate_gain(name) for name in ("linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu")], nn.init.calculate_gain("leaky_relu", 0.2)

def test_what_a_call_reaches_can_change():
    model = nn.Sequential(nn.Linear(3, 3), nn.ReLU())
    x = r(2, 3)
    seen = [model(x), model(input=x)]
    model[1].forward = lambda input: input * 2
    seen.append(model(x))
    class Shifted(nn.Linear):
        def __call__(self, x):
            return super().__call__(x) + 1
    model.append(Shifted(3, 2))
    seen.append(model(x))
    handle = model[2].register_forward_hook(lambda module, args, output: -output)
    seen.append(model(x))
    handle.remove()
    return seen, model(x)
