//! Cost against the number of namespaces, for two contenders, as one SVG.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::samples::{Spread, short};

const PANEL: (u32, u32) = (320, 320);
const FONT: &str = "sans-serif";
/// They differ in lightness too, and for those who confuse red and green.
const COLOURS: [RGBColor; 2] = [RGBColor(213, 94, 0), RGBColor(0, 80, 150)];

pub(super) struct Panel {
    pub(super) title: &'static str,
    /// The number of namespaces, and each contender's figure.
    pub(super) points: Vec<(usize, [Spread; 2])>,
}

pub(super) fn draw(path: &Path, names: [&str; 2], panels: &[Panel]) -> Result<()> {
    let size = (PANEL.0 * panels.len() as u32, PANEL.1);
    let sheet = SVGBackend::new(path, size).into_drawing_area();
    sheet.fill(&WHITE)?;
    for (area, panel) in sheet.split_evenly((1, panels.len())).iter().zip(panels) {
        draw_panel(area, names, panel)?;
    }
    Ok(sheet.present()?)
}

/// Both axes are logarithmic, so cost that grows as the work does is a straight line.
fn draw_panel(
    area: &DrawingArea<SVGBackend, Shift>,
    names: [&str; 2],
    panel: &Panel,
) -> Result<()> {
    let medians = panel
        .points
        .iter()
        .flat_map(|(_, both)| both)
        .map(Spread::median);
    let (low, high) = medians.fold((f64::MAX, 0.0_f64), |(low, high), y| {
        (low.min(y), high.max(y))
    });
    let mut chart = ChartBuilder::on(area)
        .caption(panel.title, (FONT, 18))
        .margin(10)
        .x_label_area_size(40)
        .y_label_area_size(40)
        .build_cartesian_2d(
            (5.0..2200.0).log_scale(),
            (low / 2.0..high * 2.5).log_scale(),
        )?;
    chart
        .configure_mesh()
        .x_desc("namespaces")
        .x_labels(4)
        .y_labels(4)
        .x_label_formatter(&|x| format!("{x}"))
        .y_label_formatter(&|y| format!("{}", *y as f32))
        .label_style((FONT, 15))
        .light_line_style(TRANSPARENT)
        .draw()?;
    for (index, colour) in COLOURS.into_iter().enumerate() {
        let points = panel.points.iter().map(|(count, both)| {
            (
                *count as f64,
                both[index].median(),
                both[1 - index].median(),
            )
        });
        let style = colour.stroke_width(2);
        chart
            .draw_series(LineSeries::new(
                points.clone().map(|(x, y, _)| (x, y)),
                style,
            ))?
            .label(names[index])
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        chart.draw_series(points.map(|(x, y, other)| {
            let above = y > other || (y == other && index == 0);
            let offset = if above { (-26, -18) } else { (2, 8) };
            EmptyElement::at((x, y))
                + Circle::new((0, 0), 3, colour.filled())
                + Text::new(short(y), offset, (FONT, 14).into_font().color(&colour))
        }))?;
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .label_font((FONT, 14))
        .draw()?;
    Ok(())
}
