// Stands in for <torch/torch.h> when tch's core is compiled. The core uses neither torch::nn nor
// torch::data, and parsing them is a seventh of its build.
#pragma once
#include <torch/cuda.h>
#include <torch/optim.h>
#include <torch/serialize.h>
#include <torch/types.h>
#include <torch/utils.h>
