//! Python's `math`.

use std::f64::consts;

use super::types::to_whole;
use super::{builtins, define};
use crate::engine::fault::{Result, fail};
use crate::engine::syntax::ir::BinaryOp;
use crate::engine::value::{Builtin, Module, Value};
use crate::engine::vm::Args;

pub fn fill_math(module: &Module) {
    define(module, FUNCTIONS);
    let constants =
        [("pi", consts::PI), ("tau", consts::TAU), ("e", consts::E), ("inf", f64::INFINITY), ("nan", f64::NAN)];
    for (name, value) in constants {
        module.set(&name.into(), Value::Float(value));
    }
}

const FUNCTIONS: &[Builtin] = builtins![
    acos(_, args) => unary(args, f64::acos),
    acosh(_, args) => unary(args, f64::acosh),
    asin(_, args) => unary(args, f64::asin),
    asinh(_, args) => unary(args, f64::asinh),
    atan(_, args) => unary(args, f64::atan),
    atan2(_, args) => binary(args, f64::atan2),
    atanh(_, args) => unary(args, f64::atanh),
    ceil(_, args) => to_whole(&args.single()?, f64::ceil),
    copysign(_, args) => binary(args, f64::copysign),
    cos(_, args) => unary(args, f64::cos),
    cosh(_, args) => unary(args, f64::cosh),
    degrees(_, args) => unary(args, f64::to_degrees),
    erf(_, args) => unary(args, libm::erf),
    erfc(_, args) => unary(args, libm::erfc),
    exp(_, args) => unary(args, f64::exp),
    expm1(_, args) => unary(args, f64::exp_m1),
    fabs(_, args) => unary(args, f64::abs),
    factorial(vm, args) => (2..=args.single()?.int()?).try_fold(Value::Int(1), |n, k| vm.binary(BinaryOp::Mult, &n, &Value::Int(k))),
    floor(_, args) => to_whole(&args.single()?, f64::floor),
    fmod(_, args) => binary(args, |a, b| a % b),
    gamma(_, args) => unary(args, libm::tgamma),
    gcd(_, args) => args.rest()?.iter().try_fold(0, |divisor, number| Ok(gcd(divisor, number.int()?))).map(Value::Int),
    hypot(_, args) => args.rest()?.iter().try_fold(0f64, |length, side| Ok(length.hypot(side.float()?))).map(Value::Float),
    isclose(_, args) => {
        let [a, b, relative, absolute] = args.bind(["a", "b", "rel_tol", "abs_tol"], 2)?;
        let (a, b) = (a.float()?, b.float()?);
        let tolerance = (relative.as_float().unwrap_or(1e-9) * a.abs().max(b.abs())).max(absolute.as_float().unwrap_or(0.0));
        Ok(Value::Bool(a == b || ((a - b).is_finite() && (a - b).abs() <= tolerance)))
    },
    isfinite(_, args) => Ok(Value::Bool(args.single()?.float()?.is_finite())),
    isinf(_, args) => Ok(Value::Bool(args.single()?.float()?.is_infinite())),
    isnan(_, args) => Ok(Value::Bool(args.single()?.float()?.is_nan())),
    isqrt(_, args) => args.single()?.int()?.checked_isqrt().map_or_else(|| fail!(Value, "math domain error"), |root| Ok(Value::Int(root))),
    lgamma(_, args) => unary(args, libm::lgamma),
    log(_, args) => if args.positional.len() == 2 { binary(args, f64::log) } else { unary(args, f64::ln) },
    log10(_, args) => unary(args, f64::log10),
    log1p(_, args) => unary(args, f64::ln_1p),
    log2(_, args) => unary(args, f64::log2),
    pow(_, args) => binary(args, f64::powf),
    prod(vm, args) => {
        let [items, start] = args.bind(["iterable", "start"], 1)?;
        let start = if start.is_none() { Value::Int(1) } else { start };
        vm.collect(items)?.iter().try_fold(start, |product, item| vm.binary(BinaryOp::Mult, &product, item))
    },
    radians(_, args) => unary(args, f64::to_radians),
    sin(_, args) => unary(args, f64::sin),
    sinh(_, args) => unary(args, f64::sinh),
    sqrt(_, args) => unary(args, f64::sqrt),
    tan(_, args) => unary(args, f64::tan),
    tanh(_, args) => unary(args, f64::tanh),
    trunc(_, args) => to_whole(&args.single()?, f64::trunc),
];

/// Python raises an error where finite arguments give NaN or infinity.
fn checked(result: f64, arguments: &[f64]) -> Result<Value> {
    if !result.is_finite() && arguments.iter().all(|argument| argument.is_finite()) {
        fail!(Value, "math domain or range error for {arguments:?}");
    }
    Ok(Value::Float(result))
}

fn unary(args: Args, function: fn(f64) -> f64) -> Result<Value> {
    let x = args.single()?.float()?;
    checked(function(x), &[x])
}

fn binary(args: Args, function: fn(f64, f64) -> f64) -> Result<Value> {
    let [x, y] = args.exactly(["x", "y"])?;
    let (x, y) = (x.float()?, y.float()?);
    checked(function(x, y), &[x, y])
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.wrapping_abs() } else { gcd(b, a.wrapping_rem(b)) }
}
