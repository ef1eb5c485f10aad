//! Growth that no variable holds: a cycle in autograd's graph, a library's cache, or a loss in native code.

use super::wording::size;
use super::{Evidence, Finding, Kind};
use crate::model::{GraphRole, Growth, Layer, LostGraph, Pattern, Site, Verdict};
use crate::util::units;

enum Loss {
    WithoutLine,
    FullCache,
    GrowingCache,
    /// Each with the line to blame, which need not be the one that allocates most.
    CreateGraph(String),
    InPlace(String),
    Hook(String),
    /// Nodes outlive every variable, and no experiment freed them.
    OtherCycle,
    /// Without an experiment, as in a watched program.
    PerhapsCycle,
    Native,
}

impl LostGraph {
    /// A library may keep the last node that it was given.
    pub fn exists(self) -> bool {
        self.nodes > 1
    }
}

impl Evidence<'_> {
    fn role(&self, site: Site) -> Option<GraphRole> {
        let roles = &self.recording.facts.examination.as_ref()?.roles;
        roles.iter().find(|(known, _)| *known == site).map(|(_, role)| *role)
    }

    fn loss(&self, lost: &[Growth], largest: &Growth) -> Loss {
        let find =
            |is_culprit: &dyn Fn(Site) -> bool| lost.iter().map(|growth| growth.site).find(|site| is_culprit(*site));
        let records = |site| self.role(site) == Some(GraphRole::Records);
        // Such bytes may only be known from an allocator's total, and then no search could have found their holder.
        let has_line = |site: Site| self.recording.memory.sites.get(&site).is_some_and(|name| name.line != 0);
        let loses_tensors = lost.iter().any(|site| site.layer != Layer::Heap);
        let graph = self.recording.facts.examination.as_ref().and_then(|examination| examination.lost_graph);
        let creates_graph = find(&|site| self.role(site) == Some(GraphRole::CreatesGraph));
        let frees = |graph: LostGraph, left: i64| 2 * left <= graph.nodes;
        match graph {
            _ if largest.layer != Layer::Heap && !has_line(largest.site) => Loss::WithoutLine,
            _ if self.is(Verdict::Plateau) => Loss::FullCache,
            _ if self.recording.facts.cache_sites.contains(&largest.site) => Loss::GrowingCache,
            Some(graph) if !graph.exists() => Loss::Native,
            Some(graph) if frees(graph, graph.left_without_hooks) => Loss::Hook(format!("line {}", graph.hooked_line)),
            _ if let Some(site) = creates_graph => Loss::CreateGraph(self.line(site)),
            Some(graph) if frees(graph, graph.left_without_saved_tensors) && graph.in_place_line != 0 => {
                Loss::InPlace(format!("line {}", graph.in_place_line))
            }
            Some(_) => Loss::OtherCycle,
            // A recording from before these experiments keeps its answer.
            None if let Some(site) =
                find(&|site| loses_tensors && records(site) && self.operator(site).ends_with('_')) =>
            {
                Loss::InPlace(self.line(site))
            }
            None if find(&|site| loses_tensors && has_line(site) && (records(site) || self.is_watched())).is_some() => {
                Loss::PerhapsCycle
            }
            None => Loss::Native,
        }
    }

    pub(super) fn lost(&self, lost: &[Growth], largest: &Growth, bytes: i64) -> Finding {
        let (loss, language) = (self.loss(lost, largest), self.language(Some(largest.site), largest.layer));
        let is_cache = matches!(loss, Loss::FullCache | Loss::GrowingCache)
            && self.recording.native_frame(largest.site, largest.layer).is_some()
            && largest.layer == Layer::Heap;
        let how = match language {
            Some(language) if !is_cache => return self.lost_natively(largest, language),
            Some(_) => "is held by no variable that was found",
            None => self.either("stays in use after every variable is dropped", "is held by no Python object"),
        };
        let stays = format!("{}{} {how}", size(bytes), self.by_then());
        let (kind, rest) = match &loss {
            Loss::WithoutLine => {
                (Kind::Unexamined, "Its cause was not identified, because no line is known for it.".into())
            }
            Loss::FullCache => (
                Kind::LibraryCache,
                format!(
                    "{stays}, so it is not a leak but a full cache, inside libtorch or a library that it uses. {}",
                    match self.recording.facts.device.is_gpu() {
                        true =>
                            "CUDA's libraries load kernels on first use, and keep a plan for each input shape. To shrink that, use \
                                 fewer distinct shapes, or lower `TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT` for cuDNN or \
                                 `torch.backends.cuda.cufft_plan_cache.max_size` for cuFFT.",
                        false =>
                            "Such a cache has an entry for each input shape. To shrink it, use fewer distinct shapes, or lower \
                                  `ONEDNN_PRIMITIVE_CACHE_CAPACITY` and `LRU_CACHE_CAPACITY` for oneDNN.",
                    }
                ),
            ),
            Loss::GrowingCache if self.is_watched() => (
                Kind::GrowingCache,
                format!(
                    "{stays}. It grows like a library's cache that has an entry for each input shape. \
                 Pad or bucket inputs to fewer distinct shapes, and see whether it stops."
                ),
            ),
            Loss::GrowingCache => (
                Kind::GrowingCache,
                format!(
                    "{stays}. Repeating the same inputs adds nothing, so it is a library's cache that had not filled after {} iterations. \
                 Such a cache has an entry for each input shape, so pad or bucket inputs to fewer distinct shapes.",
                    units::count(self.recording.facts.iterations)
                ),
            ),
            Loss::CreateGraph(line) => (
                Kind::CreateGraph,
                format!(
                    "{stays}, because `create_graph=True` on {line} makes a reference cycle: each parameter holds its gradient, whose graph holds the parameter. \
                 Use `torch.autograd.grad` for such gradients, or set each `.grad` to None after use."
                ),
            ),
            Loss::InPlace(line) => (
                Kind::InPlaceCycle,
                format!(
                    "{stays}, because of a cycle in the autograd graph: {line} writes in place to a tensor that its own history has saved, or to a view of one. \
                 Use the out-of-place form, or run it under `torch.no_grad()`."
                ),
            ),
            Loss::Hook(line) => (
                Kind::GraphCycle,
                format!(
                    "{stays}, because of a cycle through a hook: the result of {line} has a hook that refers back to it, which Python's \
                 garbage collector cannot see. Remove the hook after use, or let it hold only a `weakref`."
                ),
            ),
            Loss::OtherCycle => (
                Kind::GraphCycle,
                format!(
                    "{stays}, and so do nodes of the autograd graph. What keeps them was not identified. \
                 Detach what is stored into a `.grad` or fed back into its own history; `torchleak reduce` finds the statements involved."
                ),
            ),
            Loss::PerhapsCycle => (
                Kind::GraphCycle,
                format!(
                    "{stays}. The cause was not identified. It may be a cycle in the autograd graph, or an extension that keeps tensors. \
                 Look for `backward(create_graph=True)`, hooks, and in-place changes to tensors that require grad."
                ),
            ),
            Loss::Native => (Kind::LibraryLoss, format!("{stays}{}", self.where_in_native_code(largest.site))),
        };
        let pattern = matches!(loss, Loss::Hook(_)).then_some(Pattern::Hooks);
        Finding { pattern, ..self.finding(kind, largest.layer, Some(largest.site), rest) }
    }

    /// PyTorch is blamed only for an operator of its own, and only where no graph can hold the memory.
    fn where_in_native_code(&self, site: Site) -> &'static str {
        let examination = self.recording.facts.examination.as_ref();
        let is_shown =
            self.role(site).is_none() || examination.is_some_and(|examination| examination.lost_graph.is_some());
        match self.operator(site) {
            _ if self.is_watched() => {
                ", so it is inside libtorch or another native library. It may be lost there, be in a cache that has not filled, or \
                 be a cycle in the autograd graph. To tell which, paste that line into a scenario and use `torchleak run`."
            }
            operator if operator.starts_with("aten::") && is_shown => {
                " and no autograd graph holds it, so it is lost inside libtorch or a library that it uses. \
                 Try another version with `--torch`, and report it with the scenario that `torchleak reduce` writes."
            }
            operator if operator.contains("::") && is_shown => {
                " and no autograd graph holds it. That operator is not one of ATen's, so look in its own code."
            }
            _ => {
                ", so native code has it. The cause was not identified; `torchleak reduce` finds the statements involved."
            }
        }
    }
}
