//! The data that every other layer shares. Nothing here measures or decides.

mod axis;
mod causes;
mod device;
mod doubt;
mod exit;
mod growth;
mod layer;
mod metric;
mod native;
mod output;
mod sample;
mod stop;
mod time;
mod verdict;
mod version;

pub use axis::Axis;
pub use causes::{Bound, CopiedPages, Frame, Kept, LostGraph, Pattern, Preallocated, Stack, Step};
pub use device::{Gpu, Placement, Scope};
pub use doubt::Doubt;
pub use exit::Exit;
pub use growth::{
    AfterExit, CutShort, Examination, GraphRole, Growth, Holder, HolderCandidate, HolderWeights, LeftOut, Ownership,
    SearchBounds, UnownedMemory,
};
pub use layer::Layer;
pub use metric::{Budgets, Metric};
pub use native::{Address, Freed, Language, NativeSite, Release, Variable};
pub use output::{Output, Outputs, PRINTED, RESULT, Role, Tolerance, Values};
pub use sample::{AtPeak, DeviceSample, LiveBytes, Peak, Sample, Site, SiteName};
pub use stop::{Cause, Status, Stop};
pub use time::{Batch, KernelTime, StatementTime, StepTimes};
pub use verdict::{Plateau, Point, Precision, Trend, Verdict};
pub use version::{Requirement, Version};
