//! What an exception in the python engine means for its case.

use crate::engine::Catalogue;
use crate::model::{Cause, Stop};
use crate::native::messages::Raised;
use crate::util::Source;

impl Raised {
    pub(super) fn stop(&self, source: &Source, max_memory_bytes: u64) -> Stop {
        let Raised { exception, message, line } = self;
        let cause = match exception.as_str() {
            "" => return Cause::Internal.because(message),
            "OverLimit" => return Stop::over_memory(max_memory_bytes),
            _ if self.is_missing_operator() => Cause::MissingOperator,
            "SyntaxError" | "NameError" | "AttributeError" | "TypeError" => Cause::BadInput,
            _ => Cause::of_error(message),
        };
        let mut stop =
            cause.because(if message.is_empty() { exception.clone() } else { format!("{exception}: {message}") });
        stop.diagnostic.span = source.span_of_line(*line);
        stop.diagnostic.help = (exception == "ModuleNotFoundError")
            .then(|| "to install a package, add it to the scenario's `requires`, or pass --with".into());
        stop
    }

    /// One that another supported version has.
    fn is_missing_operator(&self) -> bool {
        let quoted: Vec<_> = self.message.split('\'').skip(1).step_by(2).collect();
        match (self.exception.as_str(), &quoted[..]) {
            ("AttributeError", [owner, name, ..]) => {
                (*owner == "Tensor" || owner.split('.').next() == Some("torch")) && {
                    let prefixed = format!("{}_{name}", owner.rsplit('.').next().unwrap_or_default());
                    [name, prefixed.as_str()].into_iter().any(|name| Catalogue::default().has_operator(name))
                }
            }
            ("RuntimeError", _) => {
                self.message.contains("deprecated since version") && self.message.contains("now removed")
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(exception: &str, message: &str) -> Cause {
        let raised = Raised { exception: exception.into(), message: message.into(), line: 0 };
        raised.stop(&Source::new("case.toml".as_ref(), ""), 0).cause
    }

    #[test]
    fn an_operator_of_another_version_is_a_skip_and_a_slip_is_bad_input() {
        assert_eq!(cause("AttributeError", "module 'torch' has no attribute 'rms_norm'"), Cause::MissingOperator);
        assert_eq!(cause("AttributeError", "module 'torch.linalg' has no attribute 'vecdot'"), Cause::MissingOperator);
        assert_eq!(cause("AttributeError", "module 'torch' has no attribute 'randnn'"), Cause::BadInput);
        assert_eq!(cause("AttributeError", "'list' object has no attribute 'add'"), Cause::BadInput);
        assert_eq!(cause("OutOfMemoryError", "CUDA out of memory. Tried to"), Cause::DeviceOutOfMemory);
    }
}
