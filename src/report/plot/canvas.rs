//! A picture as a list of shapes, saved as SVG and PNG. The font is built in, so no system fonts are needed.

use std::path::Path;
use std::sync::Once;

use anyhow::{Context, Result, anyhow};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(40, 40, 40);

/// Pixels from the top left corner.
pub type Pixel = (i32, i32);

pub enum Shape {
    /// With its font size. It is centred vertically on the pixel.
    Text(String, u32, HPos, Pixel),
    Line(Vec<Pixel>, ShapeStyle),
    Rectangle(Pixel, Pixel, RGBColor),
    Dot(Pixel, RGBColor),
}

pub fn save(shapes: &[Shape], size: Pixel, folder: &Path, name: &str) -> Result<()> {
    static FONT_REGISTERED: Once = Once::new();
    FONT_REGISTERED.call_once(|| {
        let registered = plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
        assert!(registered.is_ok(), "the built-in font is valid");
    });
    let [svg, png] = ["svg", "png"].map(|extension| folder.join(name).with_added_extension(extension));
    let size = (size.0 as u32, size.1 as u32);
    draw(shapes, SVGBackend::new(&svg, size), &svg, |line| vec![line])?;
    draw(shapes, BitMapBackend::new(&png, size), &png, between_sharp_turns)
}

/// In a bitmap, the corner of a wide line reaches far beyond a sharp turn, and looks like a spike in the data.
fn between_sharp_turns(line: &[Pixel]) -> Vec<&[Pixel]> {
    let moves = Vec::from_iter((1..line.len()).filter(|at| line[*at] != line[at - 1]));
    let direction = |at: usize| (line[at].0 - line[at - 1].0, line[at].1 - line[at - 1].1);
    let turns_back = |pair: &&[usize]| {
        let (first, second) = (direction(pair[0]), direction(pair[1]));
        first.0 * second.0 + first.1 * second.1 < 0
    };
    let turns = moves.windows(2).filter(turns_back).map(|pair| pair[0]);
    let ends = Vec::from_iter([0].into_iter().chain(turns).chain(line.len().checked_sub(1)));
    ends.windows(2).map(|pair| &line[pair[0]..=pair[1]]).collect()
}

fn draw(
    shapes: &[Shape],
    mut backend: impl DrawingBackend,
    path: &Path,
    strokes: fn(&[Pixel]) -> Vec<&[Pixel]>,
) -> Result<()> {
    let (width, height) = backend.get_size();
    let background = Shape::Rectangle((0, 0), (width as i32, height as i32), WHITE);
    let drawn = [&background].into_iter().chain(shapes).try_for_each(|shape| match shape {
        Shape::Text(text, size, side, at) => {
            backend.draw_text(text, &(FONT, *size).into_font().color(&INK).pos(Pos::new(*side, VPos::Center)), *at)
        }
        Shape::Line(pixels, style) => {
            strokes(pixels).into_iter().try_for_each(|stroke| backend.draw_path(stroke.iter().copied(), style))
        }
        Shape::Rectangle(from, to, colour) => backend.draw_rect(*from, *to, &colour.filled(), true),
        Shape::Dot(at, colour) => backend.draw_circle(*at, 4, &colour.filled(), true),
    });
    let saved = drawn.and_then(|()| backend.present()).map_err(|error| anyhow!("{error}"));
    // A back end writes its file when it is dropped. Remove that after an error, as it would look complete.
    drop(backend);
    saved.inspect_err(|_| _ = std::fs::remove_file(path)).with_context(|| format!("cannot write {}", path.display()))
}

/// Shortens a user's text to one line. XML has no way to write most control characters.
pub fn label(text: &str, max_characters: usize) -> String {
    let visible = |c: char| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { ' ' } else { c };
    let mut label: String = text.chars().take(max_characters).map(visible).collect();
    label.extend((text.chars().count() > max_characters).then_some('…'));
    label
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_is_split_where_it_turns_back_and_not_at_a_step() {
        let line = [(0, 50), (9, 50), (9, 10), (9, 10), (10, 40), (20, 40)];
        assert_eq!(super::between_sharp_turns(&line), [&line[..3], &line[2..]]);
        assert!(super::between_sharp_turns(&[]).is_empty());
    }
}
