import gpytorch as gp

import torch
from corpus import LEAKS, leak, run, step


class Regression(gp.models.ExactGP):
    def __init__(self, points=60):
        x = torch.linspace(0, 1, points)
        super().__init__(x, x.sin(), gp.likelihoods.GaussianLikelihood())  # ALLOC a_model
        self.mean = gp.means.ConstantMean()
        self.kernel = gp.kernels.ScaleKernel(gp.kernels.RBFKernel())  # ALLOC a_model

    def forward(self, x):
        return gp.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    def loss(self):
        likelihood = gp.mlls.ExactMarginalLogLikelihood(self.likelihood, self)
        return -likelihood(self(*self.train_inputs), self.train_targets)


@leak("covariances", "held")
def fitting_keeps_covariances():
    model, covariances = Regression(), []
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(200):
        optimizer.zero_grad()
        model.loss().backward()
        optimizer.step()
        dense = model.kernel(*model.train_inputs).to_dense().detach()  # ALLOC
        covariances.append(dense if LEAKS else dense.trace().item())


@leak("variances", "retained_history")
def prediction_with_gradients():
    model, variances = Regression().eval(), []
    for _ in range(150):
        variance = model(torch.rand(40)).variance.mean()  # ALLOC
        variances.append(variance if LEAKS else variance.item())
        step()


@leak("surrogates", "held")
def a_model_for_each_round():
    surrogates = []
    for _ in range(80):
        model = Regression(2000)
        surrogates = [*surrogates, model] if LEAKS else [model]
        step()


@leak("draws", "held")
def posterior_samples():
    model, draws = Regression().eval(), {}
    with torch.no_grad(), gp.settings.fast_pred_var():
        for number in range(200):
            sample = model(torch.rand(20)).sample(torch.Size([50]))  # ALLOC
            draws[number if LEAKS else "last"] = sample
            step()


run(globals())
