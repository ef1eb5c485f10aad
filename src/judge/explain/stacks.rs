//! What a stack through libraries adds to a line.

use crate::model::{Frame, Layer, NativeSite, Site, SiteName};
use crate::recording::Recording;

const RUNTIMES: [&str; 4] = ["libc.so", "libc-", "libstdc++", "libc++"];
const CONTAINERS: [&str; 6] =
    ["std::", "__gnu_cxx::", "operator new", "c10::SmallVector", "c10::intrusive_ptr", "c10::make_intrusive"];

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

    pub fn native_site(&self, site: Site, layer: Layer) -> Option<&NativeSite> {
        let mut sites = self.facts.examination.iter().flat_map(|examination| &examination.native_sites);
        sites.find(|native| (native.site, native.layer) == (site, layer))
    }

    /// The innermost native frame that does more than allocate, if it is in a library that the site's own code has called.
    pub(super) fn native_frame(&self, site: Site, layer: Layer) -> Option<&Frame> {
        let own = self.memory.sites.get(&site)?;
        let is_own = |frame: &&Frame| (&frame.file, frame.line) == (&own.file, own.line);
        let own_object = self.stack(site, layer).iter().find(is_own).and_then(|frame| frame.library.as_ref());
        let mut called = self.stack(site, layer).iter().take_while(|frame| frame.library.is_some() && !is_own(frame));
        called.find(|frame| frame.library.as_ref() != own_object && !frame.only_allocates())
    }

    /// The innermost frame of a library other than torch that the site's own line has called.
    pub(super) fn library_frame(&self, site: Site, layer: Layer) -> Option<&Frame> {
        let own = self.memory.sites.get(&site)?;
        let mut called =
            self.stack(site, layer).iter().take_while(|frame| (&frame.file, frame.line) != (&own.file, own.line));
        called
            .find(|frame| frame.library.is_none() && frame.in_package().is_some_and(|path| !path.starts_with("torch/")))
    }

    pub(super) fn is_compiling_at(&self, site: Site) -> bool {
        self.stack(site, Layer::Heap).iter().any(|frame| COMPILER.iter().any(|part| frame.file.contains(part)))
    }
}

impl Frame {
    fn only_allocates(&self) -> bool {
        let is_runtime = |library: &String| RUNTIMES.iter().any(|start| library.starts_with(start));
        let is_plumbing = |function: &String| {
            function.to_lowercase().contains("alloc") || CONTAINERS.iter().any(|start| function.starts_with(start))
        };
        self.library.iter().any(is_runtime) || self.function.iter().any(is_plumbing)
    }

    /// Such as "`forward` on line 3 of net.cpp".
    pub(super) fn in_words(&self) -> String {
        let Frame { file, line, function, .. } = self.clone();
        SiteName { file, line, function: function.unwrap_or_default(), operator: String::new() }.in_words()
    }

    /// Its path below the folder that packages are installed in.
    pub(super) fn in_package(&self) -> Option<&str> {
        self.file.rsplit_once("-packages/").map(|(_, path)| path)
    }
}
