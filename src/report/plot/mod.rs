//! Plots, each as SVG and PNG. The font is built in, so no system fonts are needed.

mod axes;
mod kernels;
mod log;
mod memory;
mod overlays;

use std::path::Path;
use std::sync::Once;

use anyhow::{Context, Result, anyhow};
use plotters::coord::Shift;
use plotters::prelude::*;

pub use kernels::backward_node;
pub use log::log_series;
pub use overlays::Plots;

const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(40, 40, 40);
const GRID: RGBColor = RGBColor(230, 230, 230);
/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const PALETTE: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

type Drawn<B> = Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

trait Figure {
    fn size(&self) -> (u32, u32);
    fn draw<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>) -> Drawn<B>;
}

fn save(figure: &impl Figure, folder: &Path, name: &str) -> Result<()> {
    static FONT_REGISTERED: Once = Once::new();
    FONT_REGISTERED.call_once(|| {
        let registered = plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
        assert!(registered.is_ok(), "the built-in font is valid");
    });
    fn render<B: DrawingBackend>(figure: &impl Figure, backend: B, path: &Path) -> Result<()> {
        let area = backend.into_drawing_area();
        let drawn = area.fill(&WHITE).and_then(|()| figure.draw(&area)).and_then(|()| area.present());
        drop(area);
        // Half a picture would pass for a whole one.
        let drawn = drawn.inspect_err(|_| _ = std::fs::remove_file(path));
        drawn.map_err(|error| anyhow!("{error}")).with_context(|| format!("cannot write {}", path.display()))
    }
    let [svg, png] = ["svg", "png"].map(|extension| folder.join(name).with_added_extension(extension));
    render(figure, SVGBackend::new(&svg, figure.size()), &svg)?;
    render(figure, BitMapBackend::new(&png, figure.size()), &png)
}

fn text_style(size: u32) -> TextStyle<'static> {
    (FONT, size).into_font().color(&INK)
}

/// Users' text on one line of bounded length. XML has no way to write most control characters.
fn label(text: &str, most_characters: usize) -> String {
    let visible = |c: char| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { ' ' } else { c };
    let mut label: String = text.chars().take(most_characters).map(visible).collect();
    label.extend((text.chars().count() > most_characters).then_some('…'));
    label
}
