//! What a stack through libraries adds to a line.

use crate::model::{Frame, Layer, Site};
use crate::recording::Recording;

/// Code that runs only while `torch.compile` compiles, and not when it calls what it has compiled.
const COMPILER: [&str; 6] = [
    "torch/_dynamo/convert_frame.py",
    "torch/_dynamo/symbolic_convert.py",
    "torch/_dynamo/output_graph.py",
    "torch/_dynamo/guards.py",
    "torch/_dynamo/variables/",
    "torch/_inductor/compile_fx.py",
];

impl Recording {
    /// Innermost first. Empty where none was recorded.
    pub fn stack(&self, site: Site, layer: Layer) -> &[Frame] {
        let mut stacks = self.facts.examination.iter().flat_map(|examination| &examination.stacks);
        stacks.find(|stack| (stack.site, stack.layer) == (site, layer)).map_or(&[], |stack| &stack.frames)
    }

    /// The innermost frame of a library other than torch that the site's own line has called.
    pub(super) fn library_frame(&self, site: Site, layer: Layer) -> Option<&Frame> {
        let own = self.memory.sites.get(&site)?;
        let mut called =
            self.stack(site, layer).iter().take_while(|frame| (&frame.file, frame.line) != (&own.file, own.line));
        called.find(|frame| frame.in_package().is_some_and(|path| !path.starts_with("torch/")))
    }

    pub(super) fn is_compiling_at(&self, site: Site) -> bool {
        self.stack(site, Layer::Heap).iter().any(|frame| COMPILER.iter().any(|part| frame.file.contains(part)))
    }
}

impl Frame {
    /// Its path below the folder that packages are installed in.
    pub(super) fn in_package(&self) -> Option<&str> {
        self.file.rsplit_once("-packages/").map(|(_, path)| path)
    }
}
